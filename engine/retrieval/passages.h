#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/prompt/query.h"
#include "engine/retrieval/text_index.h"

namespace longreach {

// The sentence of a chunk that has the most of the terms, and of equals the last.
Extent best_sentence(std::string_view text, Extent chunk, const WeightedTerms& terms);

struct RankedPassage {
  std::size_t rank = 0;
  Passage passage;
};

std::vector<Passage> best_first(std::vector<RankedPassage> ranked);

// What the heading over each passage of a span takes.
using HeadingTokens = std::function<std::int64_t(const Span&)>;

// Takes chunks in the order of `ranked`, which may repeat some, while they fit in `budget` tokens with their
// headings. Those that touch make one passage, which ranks as its best. If the first does not fit, only its
// best sentence is taken, or the start of that.
std::vector<Passage> choose_passages(const TextIndex& index, const Prompt& prompt,
                                     const HeadingTokens& span_heading, std::span<const std::size_t> ranked,
                                     const WeightedTerms& terms, std::int64_t budget);

}  // namespace longreach
