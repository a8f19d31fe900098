#pragma once

#include <algorithm>
#include <span>

#include "kernels/tensor.h"

// What the collectives of the CPU share, and why they give the same bits.
namespace longreach::kernels {

// The part of `values` that one rank sums for all. Parts are whole lines of the cache.
inline std::span<float> part_of(std::span<float> values, std::int64_t rank, std::int64_t ranks) {
  const std::int64_t size = round_up(ceil_div(std::ssize(values), ranks), 16);
  const std::int64_t first = std::min(rank * size, std::ssize(values));
  return values.subspan(first, std::min(size, std::ssize(values) - first));
}

// Adds up `count` elements of the terms, in their order, and writes the sums to each of `outs`. Those may be
// among the terms.
void sum_in_order(std::span<float* const> terms, std::int64_t count, std::span<float* const> outs);

}  // namespace longreach::kernels
