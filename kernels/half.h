#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "kernels/tensor.h"

namespace longreach::kernels {

// The bits of an IEEE float16.
using Half = std::uint16_t;

constexpr bool is_finite(Half bits) { return (bits & 0x7C00U) != 0x7C00U; }

inline float from_half(Half bits) {
  const std::uint32_t sign = std::uint32_t{bits & 0x8000U} << 16;
  const std::uint32_t rest = std::uint32_t{bits & 0x7FFFU} << 13;
  // Scaling by the difference of the two biases also normalises subnormals.
  const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(rest) * 0x1p112F);
  return std::bit_cast<float>(sign | (rest >= 0x0F800000U ? rest | 0x7F800000U : finite));
}

// Rounds to the nearest, ties to even.
inline Half to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000U;
  const std::uint32_t size = bits & 0x7FFFFFFFU;
  if (size >= 0x47800000U) return sign | (size > 0x7F800000U ? 0x7E00U : 0x7C00U);
  // Below 2^-14 the result is subnormal, and adding a half leaves it rounded in the last bits.
  if (size < 0x38800000U)
    return sign | (std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7FFU);
  return sign | ((size - 0x38000000U + 0xFFFU + ((size >> 13) & 1U)) >> 13);
}

inline float from_bfloat(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

// Rounds a finite value to the nearest, ties to even.
inline std::uint16_t to_bfloat(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return (bits + 0x7FFFU + ((bits >> 16) & 1U)) >> 16;
}

// Calls body(type) with a constant, so that the choice of type stays out of its loops.
template <class Body>
void with_float_type(DType type, const Body& body) {
  if (type == DType::kF32) return body(std::integral_constant<DType, DType::kF32>());
  if (type == DType::kF16) return body(std::integral_constant<DType, DType::kF16>());
  body(std::integral_constant<DType, DType::kBF16>());
}

// Element `index` of an array of any floating-point type, at any alignment.
inline float load_element(DType type, const std::byte* array, std::int64_t index) {
  const auto read = [&](auto value) {
    std::memcpy(&value, array + index * sizeof value, sizeof value);
    return value;
  };
  if (type == DType::kF32) return read(float{});
  return type == DType::kF16 ? from_half(read(Half{})) : from_bfloat(read(std::uint16_t{}));
}

inline void store_element(DType type, std::byte* array, std::int64_t index, float value) {
  const auto write = [&](auto bits) { std::memcpy(array + index * sizeof bits, &bits, sizeof bits); };
  if (type == DType::kF32) return write(value);
  write(type == DType::kF16 ? to_half(value) : to_bfloat(value));
}

}  // namespace longreach::kernels
