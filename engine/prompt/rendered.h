#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/prompt/query.h"

// Finds the question and the documents in a prompt that a caller has sent whole.
namespace longreach {

// A stretch of a rendered prompt that the template did not write.
struct Contribution {
  Extent extent;                       // Trimmed, and not empty.
  std::optional<std::size_t> message;  // None for the tools, and the like.
};

// Traces each to its message, in order. Where the template has changed a message, as by quoting it, that is
// a guess by its size.
std::vector<Contribution> attribute(const Segments& rendered, std::span<const models::Message> messages);

// Both fill in the spans of `prompt`, whose text and tokens are those of the rendered request. For the first,
// documents with their spans may come before that. They give nothing if there is no question, or nothing to
// search. The model must outlive the result.
std::optional<Query> query_in_chat(const Model::Impl& model, const Chat& chat, const Segments& rendered,
                                   std::int64_t trained_length, bool continued,
                                   const IntentClassifier* classifier, Prompt& prompt);
// The user's text starts at byte `start`, and is `markup` if it may spell control tokens.
std::optional<Query> query_in_text(const Model::Impl& model, std::int64_t start, bool markup,
                                   const IntentClassifier* classifier, Prompt& prompt);

}  // namespace longreach
