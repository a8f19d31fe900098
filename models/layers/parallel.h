#pragma once

#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/collectives/collective.h"

// Tensor parallelism: how the heads, columns and rows of a model are shared out among ranks.
namespace longreach::models {

struct Slice {
  std::int64_t first = 0;
  std::int64_t count = 0;

  std::int64_t end() const { return first + count; }
  bool holds(std::int64_t index) const { return first <= index && index < end(); }
  Slice times(std::int64_t factor) const { return {first * factor, count * factor}; }
};

// One rank of those that share a model in proportion to `parts`.
struct Split {
  std::vector<std::int64_t> parts = {1};
  int rank = 0;

  bool whole() const { return parts.size() == 1; }
  std::int64_t sum() const { return std::reduce(parts.begin(), parts.end()); }
  // The most that a Dealer ever gives this rank of `total`.
  std::int64_t most(std::int64_t total, std::int64_t unit = 1) const;
};

// Deals out one kind of thing, layer after layer. What does not divide goes to the ranks that have had the
// least of their due so far, so memory evens out even where there are fewer heads than ranks.
class Dealer {
 public:
  explicit Dealer(Split split) : split_(std::move(split)), owed_(split_.parts.size()) {}

  // This rank's slice of `total`, which may be empty. Slices are cut at multiples of `unit`.
  Slice deal(std::int64_t total, std::int64_t unit = 1);

 private:
  Split split_;
  std::vector<std::int64_t> owed_;  // In units, times the sum of the parts.
};

// A rank's device, and its link to the other ranks. Both must outlive it.
struct ParallelDevice {
  kernels::Device& device;
  kernels::Collective& link;
  int rank = 0;
};

}  // namespace longreach::models
