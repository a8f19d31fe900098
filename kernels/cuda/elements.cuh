#pragma once

#include <cstring>

#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/scratch.h"

// The elements of weights, of each type. bfloat16 is only ever shifted, so older cards can hold it too.
namespace longreach::kernels::cuda {

__device__ __forceinline__ float load(DType type, const std::byte* array, std::int64_t index) {
  if (type == DType::kF32) return reinterpret_cast<const float*>(array)[index];
  if (type == DType::kF16) return __half2float(reinterpret_cast<const __half*>(array)[index]);
  return __uint_as_float(unsigned{reinterpret_cast<const std::uint16_t*>(array)[index]} << 16);
}

// Rounds to the nearest, ties to even.
__device__ __forceinline__ void store(DType type, std::byte* array, std::int64_t index, float value) {
  if (type == DType::kF32) {
    reinterpret_cast<float*>(array)[index] = value;
  } else if (type == DType::kF16) {
    reinterpret_cast<__half*>(array)[index] = __float2half_rn(value);
  } else {
    // The card's own NaN has every bit set, and would be rounded to zero.
    const unsigned bits = magnitude_bits(value) > 0x7F800000U ? 0x7FC00000U : __float_as_uint(value);
    reinterpret_cast<std::uint16_t*>(array)[index] = (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
  }
}

__device__ __forceinline__ float2 from_halves(unsigned bits) {
  __half2 pair;
  memcpy(static_cast<void*>(&pair), &bits, sizeof bits);
  return __half22float2(pair);
}

__device__ __forceinline__ unsigned to_halves(float low, float high) {
  const __half2 pair = __floats2half2_rn(low, high);
  unsigned bits = 0;
  memcpy(&bits, &pair, sizeof bits);
  return bits;
}

// The bits of elements 4 * quad to 4 * quad + 3, in one access.
__device__ __forceinline__ uint4 load_quad(DType type, const std::byte* array, int quad) {
  if (type == DType::kF32) return reinterpret_cast<const uint4*>(array)[quad];
  const uint2 bits = reinterpret_cast<const uint2*>(array)[quad];
  return {bits.x, bits.y, 0, 0};
}

__device__ __forceinline__ float4 from_quad(DType type, uint4 bits) {
  if (type == DType::kF32) {
    return make_float4(__uint_as_float(bits.x), __uint_as_float(bits.y), __uint_as_float(bits.z),
                       __uint_as_float(bits.w));
  }
  if (type == DType::kBF16) {
    return make_float4(__uint_as_float(bits.x << 16), __uint_as_float(bits.x & 0xFFFF0000U),
                       __uint_as_float(bits.y << 16), __uint_as_float(bits.y & 0xFFFF0000U));
  }
  const float2 low = from_halves(bits.x);
  const float2 high = from_halves(bits.y);
  return make_float4(low.x, low.y, high.x, high.y);
}

constexpr std::byte* row_of(const Weights& weights, std::int64_t output) {
  return weights.data + output * row_bytes(weights);
}

// Of quantised weights: a step and a zero for each group of a row.
__device__ __forceinline__ const unsigned* grids_of(const Weights& weights, std::int64_t output) {
  return reinterpret_cast<const unsigned*>(row_of(weights, weights.outputs) +
                                           output * row_grid_bytes(weights));
}

// Four codes from the lowest bits on, less `zero`. Putting a code into the fraction of 2^15 is much faster
// than converting it, and leaves room for the fraction of the zero.
__device__ __forceinline__ float4 from_codes(DType type, unsigned codes, float zero) {
  const unsigned bits = type == DType::kInt8 ? 8 : 4;
  const auto code = [&](unsigned i) {
    return __uint_as_float(0x47000000U | (codes >> (i * bits) & ((1U << bits) - 1)) << 8) - (32768 + zero);
  };
  return make_float4(code(0), code(1), code(2), code(3));
}

// One kernel serves all the grouped types, and this one stands for them among its template's arguments.
inline constexpr DType kAnyGrouped = DType::kQ8;

// Half of a group of one row of grouped weights. It is only loaded when it is made, so that loads can
// overlap.
class GroupedPiece {
 public:
  GroupedPiece() = default;
  __device__ GroupedPiece(const Weights& weights, std::int64_t output, int piece) {
    const CodeFormat format(weights.type);
    const auto* words = reinterpret_cast<const unsigned*>(row_of(weights, output)) + piece / 2 * format.bits;
#pragma unroll
    for (int i = 0; i < 4; ++i) low_[i] = words[format.low.word(piece % 2 * 4 + i)];
    if (format.high.bits > 0) high_ = words[format.high.word(piece % 2 * 4)];
    const auto* halves = reinterpret_cast<const Half*>(grids_of(weights, output)) +
                         piece / 2 * format.halves() + piece % format.grids;
    step_ = halves[0];
    if (format.has_zeros) zero_ = halves[format.grids];
  }

  // The weights of one of its quads. `half` is that of its group.
  __device__ __forceinline__ float4 quad(DType type, int half, int i) const {
    const CodeFormat format(type);
    const unsigned word = i == 0 ? low_[0] : i == 1 ? low_[1] : i == 2 ? low_[2] : low_[3];
    unsigned levels = (word >> format.low.shift(4 * half + i) & format.low.mask()) |
                      (high_ >> format.high.shift(4 * half + i) & format.high.mask()) << format.low.bits;
    if (format.is_mxfp4) {
      const unsigned digits = __byte_perm(levels | levels >> 4, 0, 0x4420) & 0x7777U;
      const auto look_up = [digits](std::uint64_t table) {
        return __byte_perm(static_cast<unsigned>(table), static_cast<unsigned>(table >> 32), digits);
      };
      const unsigned negative = (levels >> 3 & 0x01010101U) * 0xFFU;
      levels = (look_up(kMxfp4Negative) & negative) | (look_up(kMxfp4Positive) & ~negative);
    }
    const float2 grid = from_halves(step_ | zero_ << 16);
    const float shift = format.has_zeros ? (static_cast<float>(format.centre) - grid.y) * grid.x : 0;
    const float4 w = from_codes(DType::kInt8, levels, static_cast<float>(format.centre));
    return make_float4(fmaf(w.x, grid.x, shift), fmaf(w.y, grid.x, shift), fmaf(w.z, grid.x, shift),
                       fmaf(w.w, grid.x, shift));
  }

 private:
  unsigned low_[4] = {};  // The word that has each quad.
  unsigned high_ = 0;
  unsigned step_ = 0;
  unsigned zero_ = 0;
};

// Weights 4 * quad to 4 * quad + 3 of a row of any type, still rotated if they were.
__device__ __forceinline__ float4 weight_quad(const Weights& weights, std::int64_t output, int quad) {
  const std::byte* row = row_of(weights, output);
  if (!is_quantized(weights.type)) return from_quad(weights.type, load_quad(weights.type, row, quad));
  if (is_grouped(weights.type))
    return GroupedPiece(weights, output, quad / 4).quad(weights.type, quad / 4 % 2, quad % 4);
  const float2 grid = from_halves(grids_of(weights, output)[quad / (kGroupInputs / 4)]);
  const unsigned codes = weights.type == DType::kInt8 ? reinterpret_cast<const unsigned*>(row)[quad]
                                                      : reinterpret_cast<const std::uint16_t*>(row)[quad];
  const float4 w = from_codes(weights.type, codes, grid.y);
  return make_float4(w.x * grid.x, w.y * grid.x, w.z * grid.x, w.w * grid.x);
}

// The Hadamard rotation of a group, of which each of 16 neighbouring lanes holds a quad. Every lane of the
// warp must call it.
__device__ __forceinline__ float4 hadamard_quads(float4 q) {
  float x[] = {(q.x + q.y) + (q.z + q.w), (q.x - q.y) + (q.z - q.w), (q.x + q.y) - (q.z + q.w),
               (q.x - q.y) - (q.z - q.w)};
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int gap = 1 << i / 4;
    const float other = __shfl_xor_sync(~0U, x[i % 4], gap);
    x[i % 4] = (lane() & gap) == 0 ? other + x[i % 4] : other - x[i % 4];
  }
  return make_float4(x[0] / 8, x[1] / 8, x[2] / 8, x[3] / 8);
}

}  // namespace longreach::kernels::cuda
