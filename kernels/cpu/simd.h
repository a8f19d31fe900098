#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include LONGREACH_ISA_HEADER

// What every instruction set builds from its few operations. Arithmetic on Floats and Ints is the compiler's.
LONGREACH_BEGIN_ISA

template <class Vector = Floats>
Vector load(const void* from) {
  Vector x;
  std::memcpy(&x, from, sizeof x);
  return x;
}

template <class Vector>
void store(void* to, Vector x) {
  std::memcpy(to, &x, sizeof x);
}

// The first `count` lanes, with zeros after. `count` may be more than kLanes, or less than one.
inline Floats load_some(const float* from, std::int64_t count) {
  if (count >= kLanes) [[likely]]
    return load(from);
  float lanes[kLanes] = {};
  if (count > 0) std::memcpy(lanes, from, count * sizeof(float));
  return load(lanes);
}

inline void store_some(float* to, Floats x, std::int64_t count) {
  if (count >= kLanes) [[likely]]
    return store(to, x);
  float lanes[kLanes];
  store(lanes, x);
  if (count > 0) std::memcpy(to, lanes, count * sizeof(float));
}

// Lanes below `count` from `x`, and `rest` in the others.
inline Floats keep_first(Floats x, std::int64_t count, float rest) {
  static constexpr std::int32_t kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kIndices) < static_cast<std::int32_t>(std::min<std::int64_t>(count, kLanes))
             ? x
             : splat(rest);
}

inline Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
inline Floats abs(Floats x) { return Floats(Ints(x) & 0x7FFFFFFF); }

// Folds the lanes with `combine`, which works on vectors of four.
template <class Combine>
float reduce(Floats x, const Combine& combine) {
  using Quad = float __attribute__((vector_size(16)));
  Quad quads[kLanes / 4];
  store(quads, x);
  Quad all = quads[0];
  for (int i = 1; i < kLanes / 4; ++i) all = combine(all, quads[i]);
  all = combine(all, __builtin_shufflevector(all, all, 2, 3, 0, 1));
  return combine(all, __builtin_shufflevector(all, all, 1, 0, 3, 2))[0];
}
inline float sum_of(Floats x) {
  return reduce(x, [](auto a, auto b) { return a + b; });
}
inline float max_of(Floats x) {
  return reduce(x, [](auto a, auto b) { return a > b ? a : b; });
}

// e^x for x up to 88, within 3e-7 of it. Below -60 it is exactly 0, so that no product with it is subnormal,
// which is slow. NaN stays NaN.
inline Floats exp(Floats x) {
  const Floats rounder = splat(0x1.8p23F);
  const Floats shifted = fma(x, splat(1.44269504F), rounder);  // Its low bits hold n = round(x / ln 2).
  const Floats n = shifted - rounder;
  const Floats r = fma(n, splat(-1.42860677e-6F), fma(n, splat(-0.693145752F), x));  // ln 2 in two parts
  Floats series = splat(1.0F / 720);
  for (const float factor : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = fma(series, r, splat(factor));
  const auto power = Floats((Ints(shifted) + 127) << 23);
  return x < -60.0F ? Floats{} : series * power;
}

// Calls body(rows) with `count`, from 1 to Most, as a constant: a tile's sums must stay in registers.
template <int Most, class Body>
void with_rows(std::int64_t count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_rows<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>());
}

// A loop of constant length, unrolled in full.
#define LONGREACH_UNROLLED_FOR(...) LONGREACH_PRAGMA(GCC unroll 16) for (__VA_ARGS__)

LONGREACH_END_ISA
