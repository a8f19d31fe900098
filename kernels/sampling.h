#pragma once

#include <cstdint>
#include <limits>

#include "kernels/tensor.h"

// Priority sampling of blocks (Duffield, Lund and Thorup, 2007). A block's priority is its share of the
// attention, divided by a draw from (0, 1], and the highest priorities are taken. With `bar` the highest that
// is left out, a block whose share is above the bar is taken whatever its draw. Any other is taken with the
// probability share / bar, and then counts bar / share times. So the sample stands for all the blocks.
namespace longreach::kernels {

struct Sampling {
  // [query][query head]: the logarithm of the softmax's denominator over the sinks and the window alone.
  // Without it, the top blocks are taken.
  ConstMatrix log_near;
  std::int64_t seed = 0;  // Of the first KV head. Each later head has the next.

  constexpr bool is_on() const { return log_near.data != nullptr; }
  // For a row of the scores.
  constexpr float log_near_of(std::int64_t row) const {
    return is_on() ? log_near.row(row % log_near.rows)[row / log_near.rows]
                   : -std::numeric_limits<float>::infinity();
  }

  // Steps of the golden ratio spread a sample evenly over the text. A block keeps its draw, so one selection
  // resembles the last, and finds most of its blocks in the cache.
  constexpr float draw(std::int64_t kv_head, std::int64_t column) const {
    const std::uint32_t bits = static_cast<std::uint32_t>(column) * 0x9E3779B9U +
                               static_cast<std::uint32_t>(seed + kv_head + 1) * 0xC13FA9A9U;
    return is_on() ? static_cast<float>((bits >> 8) + 1) * 0x1p-24F : 1;
  }

  // How many times a block counts that was taken with this priority.
  constexpr float weight(std::int64_t kv_head, std::int64_t column, float priority, float bar) const {
    const float share = priority * draw(kv_head, column);
    return share > 0 && bar > share ? bar / share : 1;
  }
};

struct SelectedBlock {
  std::int32_t column = 0;
  float boost = 0;  // The logarithm of its weight.

  bool operator==(const SelectedBlock&) const = default;
};

}  // namespace longreach::kernels
