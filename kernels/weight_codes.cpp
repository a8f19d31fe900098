#include "kernels/weight_codes.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace longreach::kernels {
namespace {

// This file sets the time to load int4 weights, and any for a GPU, so it works on vectors of a width that
// every processor has.
using Quad = float __attribute__((vector_size(16)));
using IntQuad = std::int32_t __attribute__((vector_size(16)));
using Group = std::array<Quad, kGroupInputs / 4>;

constexpr float kTopInt4 = 15;

Quad lower(Quad a, Quad b) { return a < b ? a : b; }
Quad higher(Quad a, Quad b) { return a > b ? a : b; }
float sum_of(Quad x) { return (x[0] + x[1]) + (x[2] + x[3]); }

void hadamard(Group& group) {
  for (Quad& x : group) {
    x = __builtin_shufflevector(x, x, 1, 0, 3, 2) + x * Quad{1, -1, 1, -1};
    x = (__builtin_shufflevector(x, x, 2, 3, 0, 1) + x * Quad{1, 1, -1, -1}) / 8;
  }
#pragma GCC unroll 4
  for (std::size_t gap = 1; gap < group.size(); gap *= 2) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < group.size(); ++i) {
      if ((i & gap) != 0) continue;
      const Quad other = group[i + gap];
      group[i + gap] = group[i] - other;
      group[i] += other;
    }
  }
}

Group read_group(const StoredRows& rows, std::int64_t first, std::int64_t count) {
  std::array<std::byte, kGroupInputs * sizeof(float)> padded;
  const std::byte* from = rows.data + first * size_of(rows.type);
  if (count < kGroupInputs) {
    padded = {};
    from = static_cast<std::byte*>(std::memcpy(padded.data(), from, count * size_of(rows.type)));
  }
  std::array<float, kGroupInputs> values;
  with_float_type(rows.type, [&](auto type) {
    for (std::int64_t i = 0; i < kGroupInputs; ++i) values[i] = load_element(type, from, i);
  });
  return std::bit_cast<Group>(values);
}

// The nearest codes from 0 to `top`. That of a NaN is 0.
Quad codes_of(Quad x, float inverse, float zero, float top) {
  constexpr float kRounder = 0x1.8p23F;
  return lower(higher(x * inverse + zero, Quad{}), Quad{} + top) + kRounder - kRounder;
}

CodedGroup encode(const Group& group, CodeGrid grid, float top) {
  CodedGroup coded{.step = to_half(grid.step), .zero = to_half(std::rint(grid.zero * 16) / 16)};
  const float inverse = inverse_step(coded.step);
  std::array<IntQuad, kGroupInputs / 4> codes;
  for (std::size_t i = 0; i < group.size(); ++i)
    codes[i] = __builtin_convertvector(codes_of(group[i], inverse, from_half(coded.zero), top), IntQuad);
  const auto wide = std::bit_cast<std::array<std::int32_t, kGroupInputs>>(codes);
  for (std::int64_t i = 0; i < kGroupInputs; ++i) coded.codes[i] = wide[i];
  return coded;
}

Half step_of(const Group& group) {
  Quad first{};
  Quad second{};
  Quad peaks{};
  for (std::size_t i = 0, half = group.size() / 2; i < half; ++i) {
    first += group[i] * group[i];
    second += group[half + i] * group[half + i];
    peaks = higher(peaks, higher(group[i] * group[i], group[half + i] * group[half + i]));
  }
  // The rotation has spread any NaN to all, and the first argument keeps it.
  const float squares =
      std::max({first[0] + first[1], first[2] + first[3], second[0] + second[1], second[2] + second[3]});
  const float step = std::max(std::sqrt(squares) / kLongestWeightQuarter,
                              std::sqrt(std::max({peaks[0], peaks[1], peaks[2], peaks[3]})) / 127);
  // It must not be rounded down, or a quarter could be too long.
  const Half nearest = to_half(step);
  return nearest + (from_half(nearest) < step ? 1 : 0);
}

// Tries grids that clip either end of the range a little, or not, and fits each to its codes by least
// squares. That leaves an error of 8.2% of the weights' size, and the whole range 8.8%.
CodeGrid int4_grid(const Group& group) {
  Quad lows{};
  Quad highs{};
  Quad sums{};
  for (const Quad x : group) {
    lows = lower(lows, x);
    highs = higher(highs, x);
    sums += x;
  }
  const float low = std::min({lows[0], lows[1], lows[2], lows[3]});
  const float range = std::max({highs[0], highs[1], highs[2], highs[3]}) - low;
  const float mean = sum_of(sums) / kGroupInputs;
  if (!std::isfinite(mean)) return {mean, 0};
  if (range == 0) return {};

  constexpr float kClip = 0.04F;
  CodeGrid best{range / kTopInt4, -low / range * kTopInt4};
  float most_explained = 0;
  for (const auto& [below, above] : {std::pair{0.0F, 0.0F}, {kClip, 0}, {0, kClip}, {kClip, kClip}}) {
    const float inverse = kTopInt4 / (range * (1 - below - above));
    const float zero = -(low + below * range) * inverse;
    Quad codes{};
    Quad squares{};
    Quad products{};
    for (const Quad x : group) {
      const Quad code = codes_of(x, inverse, zero, kTopInt4);
      codes += code;
      squares += code * code;
      products += code * (x - mean);
    }
    const float mean_code = sum_of(codes) / kGroupInputs;
    const float variance = sum_of(squares) - mean_code * sum_of(codes);
    const float step = sum_of(products) / variance;
    if (variance < 1 || step * sum_of(products) <= most_explained) continue;
    most_explained = step * sum_of(products);
    best = {step, mean_code - mean / step};
  }
  return best;
}

Group group_of(std::span<const float, kGroupInputs> values) {
  Group quads;
  std::memcpy(quads.data(), values.data(), sizeof quads);
  return quads;
}

}  // namespace

void hadamard(std::span<float, kGroupInputs> group) {
  Group quads = group_of(group);
  hadamard(quads);
  std::memcpy(group.data(), quads.data(), sizeof quads);
}

Half int8_step(std::span<const float, kGroupInputs> group) { return step_of(group_of(group)); }

CodedGroup quantize(const StoredRows& rows, std::int64_t row, std::int64_t group, const Weights& weights) {
  const std::int64_t input = group * kGroupInputs;
  Group values =
      read_group(rows, row * weights.inputs + input, std::min(kGroupInputs, weights.inputs - input));
  if (!weights.rotated) return encode(values, rows.grids[row * group_count(weights) + group], kTopInt4);
  hadamard(values);
  return weights.type == DType::kInt8 ? encode(values, {from_half(step_of(values)), kInt8Zero}, 255)
                                      : encode(values, int4_grid(values), kTopInt4);
}

}  // namespace longreach::kernels
