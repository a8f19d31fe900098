#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cpu/matmul_formats.h"
#include "kernels/weight_codes.h"

// The format of quantised weights. Each group of activations is mixed as the weights were, and rounded to 8
// bits. The sum over a group is exact.
LONGREACH_BEGIN_ISA

struct CodedInputs {
  static constexpr std::int64_t kStep = kGroupInputs;
  struct alignas(16) Input {
    std::int8_t codes[kStep];
    float step;
    float sum;           // Of the rounded activations.
    std::int32_t start;  // From which a sum with int8 codes comes out as one with the codes less their zero.
  };

  static void prepare(const float* from, std::int64_t count, bool mixed, Input& to) {
    Floats x[kVectors];
    LONGREACH_UNROLLED_FOR(int i = 0; i < kVectors; ++i)
      x[i] = load_some(from + i * kLanes, count - i * kLanes);
    if (mixed) mix_unscaled(x);

    Floats squares{};
    Floats peaks{};
    LONGREACH_UNROLLED_FOR(int i = 0; i < kVectors; ++i) {
      squares = fma(x[i], x[i], squares);
      // Two neighbours, each times a code of up to 255, must sum within 16 bits.
      peaks = max(peaks, max(abs(x[i]), abs(x[i] + swap_lanes<1>(x[i]))));
    }
    squares = sum_halves(squares);
    // The first keeps a NaN. Activations whose squares underflow are far below the last.
    const float step = std::max({std::sqrt(std::max(squares[0], squares[2])) / kLongestHalf + 0 * squares[2],
                                 max_of(peaks) / 126.9F, 1e-17F});

    Ints sums{};
    LONGREACH_UNROLLED_FOR(int i = 0; i < kVectors; ++i) {
      const Ints codes = round_to_ints(max(x[i] * (1 / step), splat(-127)));
      store_bytes(to.codes + i * kLanes, codes);
      sums += codes;
    }
    sums = sum_halves(sums);
    to.step = mixed ? step / 8 : step;
    to.sum = to.step * static_cast<float>(sums[0] + sums[2]);
    to.start = byte_start(-kInt8Zero * sums[0], -kInt8Zero * sums[2]);
  }

 private:
  static constexpr int kVectors = kStep / kLanes;

  template <int Gap = 1>
  [[gnu::always_inline]] static void mix_unscaled(Floats (&x)[kVectors]) {
    LONGREACH_UNROLLED_FOR(int i = 0; i < kVectors; ++i) {
      if constexpr (Gap < kLanes) {
        x[i] = fma(x[i], (lane_indices() & Gap) == 0 ? splat(1) : splat(-1), swap_lanes<Gap>(x[i]));
      } else if ((i & Gap / kLanes) == 0) {
        const Floats other = x[i + Gap / kLanes];
        x[i + Gap / kLanes] = x[i] - other;
        x[i] += other;
      }
    }
    if constexpr (2 * Gap < kStep) mix_unscaled<2 * Gap>(x);
  }

  // Lanes 0 and 2 get the sums over the two halves of a group.
  template <class Vector>
  static Vector sum_halves(Vector x) {
    if constexpr (kLanes > 8) x += swap_lanes<8>(x);
    x += swap_lanes<4>(x);
    return x + swap_lanes<1>(x);
  }
};

template <DType Type>
struct CodedFormat : CodedInputs {
  template <int Rows>
  static void product(const Input* in, const std::byte* panel, std::int64_t steps, Tile<Rows>& out) {
    pass<std::min(Rows, kPassRows)>(in, panel, steps, out);
    if constexpr (Rows > kPassRows) pass<Rows - kPassRows>(in + kPassRows, panel, steps, out + kPassRows);
  }

 private:
  // 6 x 2 sums of a group, as many totals, 2 operands and 1 broadcast = 27 of 32 registers. With only 16, the
  // totals live in memory.
  static constexpr int kPassRows = 6;
  static constexpr bool kTotalsInRegisters = kTileRows > kPassRows;
  static constexpr std::int64_t kGroupBytes = kPanelWidth * reference::WeightLayout::group_bytes(Type);
  static constexpr int kWordQuads = 8 / bits_of(Type);

  template <int Rows>
  [[gnu::noinline]] static void pass(const Input* in, const std::byte* panel, std::int64_t steps,
                                     Floats (*out)[kTileVectors]) {
    Tile<Rows> held;
    Floats(*const totals)[kTileVectors] = kTotalsInRegisters ? held : out;
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) totals[r][0] = totals[r][1] = Floats{};
    for (std::int64_t step = 0; step < steps; ++step, in += kTileRows, panel += kGroupBytes) {
      Ints sums[Rows][kTileVectors];
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r)
        sums[r][0] = sums[r][1] = Type == DType::kInt8 ? splat_word(&in[r].start) : Ints{};
      LONGREACH_UNROLLED_FOR(int quad = 0; quad < kStep / 4; ++quad) {
        if (Rows < kTileRows && quad % kWordQuads == 0) prefetch_weights(words(panel, quad), kPanelWidth * 4);
        const Ints w[] = {codes(panel, quad, 0), codes(panel, quad, 1)};
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const Ints x = splat_word(in[r].codes + 4 * quad);
          LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
            sums[r][v] = dot_bytes(sums[r][v], w[v], x);
        }
      }
      if (Rows < kTileRows) prefetch_weights(words(panel, kStep / 4), kPanelWidth * 4);
      const auto* grids = reinterpret_cast<const Half*>(words(panel, kStep / 4));
      LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
        const Floats weight_step = load_halves(grids + v * kLanes);
        const Floats minus_zero =
            Type == DType::kInt4 ? -load_halves(grids + kPanelWidth + v * kLanes) : Floats{};
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          Floats sum = to_floats(byte_total(sums[r][v])) * in[r].step;
          if constexpr (Type == DType::kInt4) sum = fma(minus_zero, splat(in[r].sum), sum);
          totals[r][v] = fma(sum, weight_step, totals[r][v]);
        }
      }
      // Without this, GCC keeps a second copy of the totals on the stack.
      if constexpr (!kTotalsInRegisters) asm("" ::: "memory");
    }
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) out[r][v] = totals[r][v];
    }
  }

  static const std::byte* words(const std::byte* group, int quad) {
    return group + quad / kWordQuads * kPanelWidth * 4;
  }

  static Ints codes(const std::byte* group, int quad, int vector) {
    const Ints bits = load<Ints>(words(group, quad) + vector * sizeof(Ints));
    return Type == DType::kInt8 ? bits : bits >> (quad % 2 * 4) & 0x0F0F0F0F;
  }
};

LONGREACH_END_ISA
