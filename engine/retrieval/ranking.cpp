#include "engine/retrieval/ranking.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace longreach {

void add_standardized(std::span<const float> scores, float weight, float least_deviation, bool skip_zeros,
                      Scores& sum) {
  double count = 0;
  double total = 0;
  double squares = 0;
  for (const double score : scores) {
    count += skip_zeros && score == 0 ? 0 : 1;
    total += score;
    squares += score * score;
  }
  if (count == 0) return;
  const double mean = total / count;
  const double deviation =
      std::sqrt(std::max<double>(squares / count - mean * mean, least_deviation * least_deviation));
  for (std::size_t i = 0; i < scores.size(); ++i) {
    if (!skip_zeros || scores[i] != 0) sum[i] += static_cast<float>(weight * (scores[i] - mean) / deviation);
  }
}

void add_neighbours(float share, Scores& scores) {
  float before = 0;
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const float after = i + 1 < scores.size() ? scores[i + 1] : 0;
    scores[i] += share * (std::exchange(before, scores[i]) + after);
  }
}

Scores odds_of(std::span<const float> logits) {
  constexpr float kTemperature = 2;
  Scores odds(logits.size());
  const float most = logits.empty() ? 0 : std::ranges::max(logits);
  std::ranges::transform(logits, odds.begin(),
                         [&](float logit) { return std::exp((logit - most) / kTemperature); });
  return odds;
}

std::vector<std::size_t> best_of(std::span<const float> scores, std::size_t count) {
  std::vector<std::size_t> best;
  for (std::size_t chunk = 0; chunk < scores.size(); ++chunk) {
    if (scores[chunk] > kExcluded) best.push_back(chunk);
  }
  const auto end = best.begin() + static_cast<std::ptrdiff_t>(std::min(count, best.size()));
  std::ranges::partial_sort(best, end, std::greater(),
                            [&](std::size_t chunk) { return std::pair(scores[chunk], chunk); });
  return {best.begin(), end};
}

Scores second_hop(const TextIndex& index, std::span<const Term> question, std::size_t found) {
  const std::vector<Term> said = distinct_terms(index.text_of(found));
  Scores scores = index.bm25(without(said, question));
  const Scores rest = index.bm25(without(question, said));
  const float floor = std::max(std::ranges::max(rest) / 2, 1e-3F);
  for (std::size_t chunk = 0; chunk < scores.size(); ++chunk) {
    // Its neighbours are ranked as such.
    const bool near = chunk + 1 >= found && chunk <= found + 1;
    scores[chunk] = near || scores[chunk] == 0 ? kExcluded : scores[chunk] * (rest[chunk] + floor);
  }
  return scores;
}

}  // namespace longreach
