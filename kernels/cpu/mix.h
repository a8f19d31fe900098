#pragma once

#include "kernels/cpu/simd.h"
#include "kernels/weight_codes.h"

LONGREACH_BEGIN_ISA

inline constexpr int kGroupVectors = kGroupInputs / kLanes;
using Group = Floats[kGroupVectors];

// Eight times what kernels::mix gives.
template <int Gap = 1>
[[gnu::always_inline]] inline void mix_unscaled(Group& x) {
  LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i) {
    if constexpr (Gap < kLanes) {
      x[i] = fma(x[i], (lane_indices() & Gap) == 0 ? splat(1) : splat(-1), swap_lanes<Gap>(x[i]));
    } else if ((i & Gap / kLanes) == 0) {
      const Floats other = x[i + Gap / kLanes];
      x[i + Gap / kLanes] = x[i] - other;
      x[i] += other;
    }
  }
  if constexpr (2 * Gap < kGroupInputs) mix_unscaled<2 * Gap>(x);
}

LONGREACH_END_ISA
