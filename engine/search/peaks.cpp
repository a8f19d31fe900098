#include "engine/search/peaks.h"

#include <algorithm>

namespace longreach {

std::vector<std::int64_t> find_peaks(std::span<const float> scores, std::int64_t radius) {
  const std::int64_t size = std::ssize(scores);
  std::vector<std::int64_t> order;
  for (std::int64_t i = 0; i < size; ++i) {
    if (scores[i] > 0) order.push_back(i);
  }
  std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) { return scores[a] > scores[b]; });

  std::vector<std::int64_t> peaks;
  std::vector<bool> near_a_peak(size);
  for (const std::int64_t i : order) {
    if (near_a_peak[i]) continue;
    peaks.push_back(i);
    std::fill(near_a_peak.begin() + std::max<std::int64_t>(i - radius, 0),
              near_a_peak.begin() + std::min(i + radius + 1, size), true);
  }
  return peaks;
}

}  // namespace longreach
