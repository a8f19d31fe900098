#include "models/layers/parallel.h"

#include <algorithm>

namespace longreach::models {

using kernels::ceil_div;

std::int64_t Split::most(std::int64_t total, std::int64_t unit) const {
  return std::min(total, ceil_div(ceil_div(total, unit) * parts[rank], sum()) * unit);
}

Slice Dealer::deal(std::int64_t total, std::int64_t unit) {
  const std::int64_t units = ceil_div(total, unit);
  const std::int64_t sum = split_.sum();
  std::vector<std::int64_t> counts;
  std::vector<std::size_t> rounded_down;
  for (std::size_t rank = 0; rank < owed_.size(); ++rank) {
    const std::int64_t due = units * split_.parts[rank];
    counts.push_back(due / sum);
    owed_[rank] += due % sum;
    if (due % sum > 0) rounded_down.push_back(rank);
  }
  std::ranges::stable_sort(rounded_down, std::greater(), [&](std::size_t rank) { return owed_[rank]; });
  rounded_down.resize(units - std::reduce(counts.begin(), counts.end()));
  for (const std::size_t rank : rounded_down) {
    ++counts[rank];
    owed_[rank] -= sum;
  }
  const std::int64_t first =
      std::min(total, std::reduce(counts.begin(), counts.begin() + split_.rank) * unit);
  return {first, std::min(counts[split_.rank] * unit, total - first)};
}

}  // namespace longreach::models
