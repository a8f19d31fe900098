#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/search/senses.h"

namespace longreach {

// The sentences of `passages` that have nearly all of a question's own words, in the same order. There are
// none if they take more than `budget` tokens, since the question then singles out nothing.
std::vector<Extent> find_quotes(const PromptMap& prompt, std::span<const Sense> senses,
                                std::span<const Extent> passages, std::int64_t budget);

// The sentence of `passages` that says the most of what the text has of the senses, if that is half or more.
std::optional<Extent> find_subject(const PromptMap& prompt, std::span<const Sense> senses,
                                   std::span<const Extent> passages);

}  // namespace longreach
