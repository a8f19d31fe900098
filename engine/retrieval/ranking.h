#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "engine/retrieval/retriever.h"
#include "engine/retrieval/text_index.h"

// Arithmetic on scores, of which there is one for each chunk. docs/retrieval.md has the evidence for the
// constants.
namespace longreach {

using Scores = std::vector<float>;

// The score of a chunk that may be no source.
inline constexpr float kExcluded = -1e30F;

// Adds `weight` times the z-score of each. The deviation counts as at least `least_deviation`, so that a few
// stray matches among zeros do not outweigh all else. With `skip_zeros`, those are missing and add nothing.
void add_standardized(std::span<const float> scores, float weight, float least_deviation, bool skip_zeros,
                      Scores& sum);

// Adds a share of its neighbours' scores to each, since an answer often lies beside the words that match.
void add_neighbours(float share, Scores& scores);

// Against the best, which gets 1. They are flatter than the logits say, as those are sums of votes that
// agree.
Scores odds_of(std::span<const float> logits);

// The best chunks that are not excluded, and of equals the later, which is the more up to date.
std::vector<std::size_t> best_of(std::span<const float> scores, std::size_t count);

// For a question that joins two facts, the first of which is in chunk `found`. The other has a term which
// that adds to the question, and better still has what is left of the question too.
Scores second_hop(const TextIndex& index, std::span<const Term> question, std::size_t found);

}  // namespace longreach
