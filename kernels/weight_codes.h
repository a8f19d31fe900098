#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "kernels/half.h"
#include "kernels/tensor.h"

// Quantised weights, as every device holds them.
//
// A row is cut into groups, and each is first given a Hadamard rotation. The inputs of a product are
// rotated in the same way, which leaves the product as it was. A channel that is far larger than the rest is
// then spread over its group, so that 8 bits serve the inputs too.
namespace longreach::kernels {

inline constexpr std::int64_t kGroupInputs = 64;

// A group has four quarters: in each of its halves, the inputs 4i and 4i + 1, and the others. No quarter of
// int8 weights is longer than the first of these before it is rounded, which adds up to 2. AVX2 holds the
// inputs to the second, so that the dot product of two quarters fits in 16 bits, where it sums at twice the
// speed. The weights get more, since every device has them.
inline constexpr float kLongestWeightQuarter = 210;
inline constexpr float kLongestInputQuarter = 152;
static_assert((kLongestWeightQuarter + 2) * (kLongestInputQuarter + 2) < 1 << 15);
inline constexpr int kInt8Zero = 128;

struct CodedGroup {
  float weight(std::int64_t input) const {
    return (static_cast<float>(codes[input]) - from_half(zero)) * from_half(step);
  }

  std::array<std::uint8_t, kGroupInputs> codes;
  Half step;  // Not finite, if a weight was not.
  Half zero;  // A multiple of 1/16. In int8, always kInt8Zero.
};

constexpr std::int64_t group_count(const Weights& weights) { return ceil_div(weights.inputs, kGroupInputs); }

// The Hadamard rotation, which is its own inverse.
void hadamard(std::span<float, kGroupInputs> group);

// For a group that has been rotated.
Half int8_step(std::span<const float, kGroupInputs> group);

inline float inverse_step(Half step) { return from_half(step) == 0 ? 0 : 1 / from_half(step); }

// One group of rows[row], padded with zeros, in the type of `weights`.
CodedGroup quantize(const StoredRows& rows, std::int64_t row, std::int64_t group, const Weights& weights);

}  // namespace longreach::kernels
