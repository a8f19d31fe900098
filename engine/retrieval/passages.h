#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/prompt/prompt.h"
#include "engine/retrieval/query_terms.h"

namespace longreach {

// The passages to read again, of at most `budget` tokens with the headings of their documents: the end and
// the start of the text, then what is around as many of the `ranked` tokens as fit, widened to whole
// sentences. They are in order and apart, and each lies within a document. Pictures are among them only
// if all of the text fits.
std::vector<Extent> choose_passages(const PromptMap& prompt, std::span<const std::int64_t> ranked,
                                    std::int64_t budget);

// The order in which to read them: the better a passage's rank, the nearer it is to the question, where a
// small model attends to it most. A document's passages stay together, under one heading.
std::vector<Extent> reading_order(const PromptMap& prompt, std::span<const Extent> passages,
                                  std::span<const std::int64_t> ranked);

// The sentences of `passages` that have nearly all of a question's own words, in the same order. There are
// none if they take more than `budget` tokens, since the question then singles out nothing.
std::vector<Extent> find_quotes(const PromptMap& prompt, std::span<const QueryTerm> query_terms,
                                std::span<const Extent> passages, std::int64_t budget);

// The sentence of `passages` that says the most of what the text has of the query terms, if that is half or
// more.
std::optional<Extent> find_subject(const PromptMap& prompt, std::span<const QueryTerm> query_terms,
                                   std::span<const Extent> passages);

// The line that a question such as "What is the last line of the log?" asks for, which no search by words
// would find. It goes by English words, and gives nothing if the question has any that say more.
std::optional<Extent> find_edge(const PromptMap& prompt, std::string_view question);

}  // namespace longreach
