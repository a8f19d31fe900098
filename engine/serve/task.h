#pragma once

#include <optional>
#include <string>

#include "engine/answer/answerer.h"
#include "engine/serve/capacity.h"
#include "engine/serve/outline.h"

namespace longreach::serve {

// A request that has been tokenized and checked.
struct Task {
  PromptMap map() const {
    return {text, encoding.offsets, outline->searched, outline->hidden, outline->turns};
  }
  std::int64_t tokens() const { return std::ssize(encoding.tokens); }
  bool scores_prompt() const { return request.echo && request.alternatives; }

  Request request;  // Its prompt is emptied, and its sampling has the limit on the answer.
  std::vector<SharedPicture> pictures;
  std::string text;
  std::int64_t opening_bytes = 0;  // Of the start token that was put before a text.
  bool opens_reasoning = false;    // Whether the answer starts within a block of it.
  models::Encoding encoding;
  std::int64_t ingested = 0;       // The tokens that are read as text. Any others are scratch.
  std::optional<Outline> outline;  // Set if it is searched: for passages, or else for a focus.
  std::int64_t reread = 0;
  Room room;
};

// What requests are checked against. It reads nothing that changes, so any thread may use it.
struct Intake {
  // Throws std::invalid_argument, or its ContextTooLong.
  Task prepare(Request request) const;
  std::int64_t usual_reread() const;

  const Model::Parts& model;
  const ServiceOptions& options;
  const Capacity& capacity;
  const Answerer& answerer;
  std::int64_t trained_length;
};

// Throws std::invalid_argument for a number of tokens that cannot be reread, and calls it `name`.
void require_sensible_reread(std::optional<std::int64_t> tokens, std::int64_t trained_length,
                             std::string_view name);

}  // namespace longreach::serve
