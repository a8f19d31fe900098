#pragma once

#include <cstring>

#include "kernels/cuda/kernel.cuh"
#include "kernels/cuda/scratch.h"

// The elements of weights, of each type. bfloat16 is only ever shifted, so older cards can hold it too.
namespace longreach::kernels::cuda {

__device__ __forceinline__ float load(DType type, const std::byte* array, std::int64_t index) {
  if (type == DType::kF32) return reinterpret_cast<const float*>(array)[index];
  if (type == DType::kF16) return __half2float(reinterpret_cast<const __half*>(array)[index]);
  if (type == DType::kInt8) return reinterpret_cast<const std::int8_t*>(array)[index];
  return __uint_as_float(unsigned{reinterpret_cast<const std::uint16_t*>(array)[index]} << 16);
}

// Rounds to the nearest, ties to even. For int8, `value` must be within its range.
__device__ __forceinline__ void store(DType type, std::byte* array, std::int64_t index, float value) {
  if (type == DType::kF32) {
    reinterpret_cast<float*>(array)[index] = value;
  } else if (type == DType::kF16) {
    reinterpret_cast<__half*>(array)[index] = __float2half_rn(value);
  } else if (type == DType::kInt8) {
    reinterpret_cast<std::int8_t*>(array)[index] = static_cast<std::int8_t>(__float2int_rn(value));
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
  if (type == DType::kInt8) return {reinterpret_cast<const unsigned*>(array)[quad], 0, 0, 0};
  const uint2 bits = reinterpret_cast<const uint2*>(array)[quad];
  return {bits.x, bits.y, 0, 0};
}

__device__ __forceinline__ float4 from_quad(DType type, uint4 bits) {
  if (type == DType::kF32) {
    return make_float4(__uint_as_float(bits.x), __uint_as_float(bits.y), __uint_as_float(bits.z),
                       __uint_as_float(bits.w));
  }
  if (type == DType::kInt8) {
    return make_float4(static_cast<std::int8_t>(bits.x), static_cast<std::int8_t>(bits.x >> 8),
                       static_cast<std::int8_t>(bits.x >> 16), static_cast<std::int8_t>(bits.x >> 24));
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

// Of int8 weights only.
__device__ __forceinline__ float* scales_of(const Weights& weights) {
  return reinterpret_cast<float*>(row_of(weights, weights.outputs));
}

// What an element of a row is worth.
__device__ __forceinline__ float scale_of(const Weights& weights, std::int64_t output) {
  return weights.type == DType::kInt8 ? scales_of(weights)[output] : 1;
}

}  // namespace longreach::kernels::cuda
