#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/search/prompt_map.h"

namespace longreach {

// The passages to read again, of at most `budget` tokens with the headings of their documents: the end and
// the start of the text, then what is around as many of the `ranked` tokens as fit, widened to whole
// sentences. They are in order and apart, and each lies within a document. Pictures are among them only
// if all of the text fits.
std::vector<Extent> choose_passages(const PromptMap& prompt, std::span<const std::int64_t> ranked,
                                    std::int64_t budget);

// The order in which to read them: the better a passage's rank, the nearer it is to the question, where a
// small model heeds it most. A document's passages stay together, under one heading.
std::vector<Extent> reading_order(const PromptMap& prompt, std::span<const Extent> passages,
                                  std::span<const std::int64_t> ranked);

}  // namespace longreach
