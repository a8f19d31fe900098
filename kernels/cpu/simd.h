#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include LONGREACH_ISA_HEADER

// A loop of constant length, unrolled in full.
#define LONGREACH_UNROLLED_FOR(...) LONGREACH_PRAGMA(GCC unroll 16) for (__VA_ARGS__)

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

// Out of line, since it is rare and would bloat every tile.
[[gnu::noinline]] inline void copy_lanes(float* to, const float* from, std::int64_t count) {
  if (count > 0) std::memcpy(to, from, count * sizeof(float));
}

// The first `count` lanes, with zeros after. `count` may be more than kLanes, or less than one.
inline Floats load_some(const float* from, std::int64_t count) {
  if (count >= kLanes) return load(from);
  float lanes[kLanes] = {};
  copy_lanes(lanes, from, count);
  return load(lanes);
}

inline void store_some(float* to, Floats x, std::int64_t count) {
  if (count >= kLanes) return store(to, x);
  float lanes[kLanes];
  store(lanes, x);
  copy_lanes(to, lanes, count);
}

inline Ints lane_indices() {
  static constexpr std::int32_t kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kIndices);
}

// Lanes below `count` from `x`, and `rest` in the others.
inline Floats keep_first(Floats x, std::int64_t count, float rest) {
  return lane_indices() < static_cast<std::int32_t>(std::min<std::int64_t>(count, kLanes)) ? x : splat(rest);
}

// Lane i gets lane i ^ Gap.
template <int Gap, class Vector, int... Lane>
Vector swap_lanes(Vector x, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (Lane ^ Gap)...);
}
template <int Gap, class Vector>
Vector swap_lanes(Vector x) {
  return swap_lanes<Gap>(x, std::make_integer_sequence<int, kLanes>());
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

// Lane r gets the lanes of x[r], folded with `combine`. Each step folds two vectors into one, so this is far
// cheaper than one at a time. The order is the same for each r, and for any Count.
template <int Gap = 1, class Vector, int Count, class Combine>
[[gnu::always_inline]] inline Vector reduce_each(const Vector (&x)[Count], const Combine& combine) {
  static_assert(Count * Gap <= kLanes);
  const Ints second = (lane_indices() & Gap) != 0;
  Vector folded[(Count + 1) / 2];
  LONGREACH_UNROLLED_FOR(int i = 0; i < Count; i += 2) {
    const Vector other = x[std::min(i + 1, Count - 1)];
    folded[i / 2] = combine(second ? other : x[i], swap_lanes<Gap>(second ? x[i] : other));
  }
  if constexpr (2 * Gap < kLanes) return reduce_each<2 * Gap>(folded, combine);
  return folded[0];
}
template <int Count>
[[gnu::always_inline]] inline Floats max_of_each(const Floats (&x)[Count]) {
  return reduce_each(x, [](Floats a, Floats b) { return max(a, b); });
}
template <int Count>
[[gnu::always_inline]] inline Floats sum_of_each(const Floats (&x)[Count]) {
  return reduce_each(x, [](Floats a, Floats b) { return a + b; });
}

// e^x for each x up to 88, within 3e-7 of it. Below -60 it is exactly 0, so that no product with it is
// subnormal, which is slow. NaN stays NaN. The steps form one long chain, so several vectors go side by side.
template <int Count>
[[gnu::always_inline]] inline void exp_each(Floats (&x)[Count]) {
  constexpr float kRounder = 0x1.8p23F + 127;  // Adding it leaves a float's biased exponent in the low bits.
  constexpr float kSeries[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
  Floats shifted[Count];
  Floats rest[Count];
  Floats series[Count];
  LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) {
    shifted[i] = fma(x[i], splat(1.44269504F), splat(kRounder));
    const Floats n = shifted[i] - kRounder;
    rest[i] = fma(n, splat(-1.42860677e-6F), fma(n, splat(-0.693145752F), x[i]));  // x - n ln 2, in two parts
    series[i] = splat(1.0F / 720);
  }
  LONGREACH_UNROLLED_FOR(int term = 0; term < 6; ++term) {
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i)
      series[i] = fma(series[i], rest[i], splat(kSeries[term]));
  }
  LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i)
    x[i] = x[i] < -60.0F ? Floats{} : series[i] * Floats(Ints(shifted[i]) << 23);
}

[[gnu::always_inline]] inline Floats exp(Floats x) {
  Floats one[] = {x};
  exp_each(one);
  return one[0];
}

// Calls body(rows) with `count`, from 1 to Most, as a constant: a tile's sums must stay in registers.
template <int Most, class Body>
void with_rows(std::int64_t count, const Body& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_rows<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>());
}

LONGREACH_END_ISA
