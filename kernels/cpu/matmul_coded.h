#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/cpu/hadamard.h"
#include "kernels/cpu/matmul_formats.h"

// The format of quantised weights. Each group of activations is rotated as the weights were, and rounded to 8
// bits. The sum over a group is exact.
LONGREACH_BEGIN_ISA

struct CodedInputs {
  static constexpr std::int64_t kStep = kGroupInputs;
  static constexpr int kRows = 6;
  struct alignas(16) Input {
    std::int8_t codes[kStep];
    float step;
    float sum;           // Of the rounded activations.
    std::int32_t start;  // From which a sum with int8 codes comes out as one with the codes less their zero.
  };

  // Each stage is taken for all rows before the next, so that their long chains run side by side.
  static void prepare(const ConstMatrix& rows, std::int64_t col, bool rotated, Input* to) {
    Group groups[kRows];
    for (std::int64_t r = 0; r < rows.rows; ++r) {
      Group x;
      LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i)
        x[i] = load_some(rows.row(r) + col + i * kLanes, rows.cols - col - i * kLanes);
      if (rotated) hadamard_unscaled(x);
      LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i) groups[r][i] = x[i];
    }
    for (std::int64_t r = 0; r < rows.rows; ++r) to[r].step = step_for(groups[r]);
    for (std::int64_t r = 0; r < rows.rows; ++r) round(groups[r], rotated, to[r]);
  }

 private:
  static float step_for(const Group& x) {
    Floats squares{};
    Floats peaks{};
    LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i) {
      squares = fma(x[i], x[i], squares);
      // Two neighbours, each times a code of up to 255, must sum within 16 bits.
      peaks = max(peaks, max(abs(x[i]), abs(x[i] + swap_lanes<1>(x[i]))));
    }
    squares = sum_halves(squares);
    // The first keeps a NaN. Activations whose squares underflow are far below the last.
    return std::max({std::sqrt(std::max(squares[0], squares[2])) / kLongestHalf + 0 * squares[2],
                     max_of(peaks) / 126.9F, 1e-17F});
  }

  // To whole numbers of `to.step`.
  static void round(const Group& x, bool rotated, Input& to) {
    const float inverse = 1 / to.step;
    Ints sums{};
    LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i) {
      const Ints codes = round_to_ints(max(x[i] * inverse, splat(-127)));
      store_bytes(to.codes + i * kLanes, codes);
      sums += codes;
    }
    sums = sum_halves(sums);
    if (rotated) to.step /= 8;
    to.sum = to.step * static_cast<float>(sums[0] + sums[2]);
    to.start = byte_start(-kInt8Zero * sums[0], -kInt8Zero * sums[2]);
  }

  // Lanes 0 and 2 get the sums over the two halves of a group.
  template <class Vector>
  static Vector sum_halves(Vector x) {
    if constexpr (kLanes > 8) x += swap_lanes<8>(x);
    x += swap_lanes<4>(x);
    return x + swap_lanes<1>(x);
  }
};

// With 32 registers, one panel keeps all in them: 6 x 2 sums of a group + 6 x 2 totals + 2 operands + 1
// broadcast. Two panels take three eighths fewer loads a product, but leave the totals in memory.
template <DType Type, int PanelsAtOnce>
struct CodedFormat : CodedInputs {
  static constexpr int kPanels = PanelsAtOnce;

  template <int Rows, int Count, class Prefetch>
  [[gnu::noinline]] static void product(const Input* in, Panels<Count> panels, std::int64_t steps,
                                        Tiles<Rows, Count>& out, Prefetch prefetch) {
    constexpr int kVectors = Count * kTileVectors;
    // A whole tile is one of many, which find the panels in the cache.
    constexpr bool kStreams = Rows * Count < kRows * kPanels;
    constexpr bool kHoldsTotals = 2 * Rows * Count <= kTileRows;
    Tiles<Rows, Count> held;
    Tiles<Rows, Count>& totals = kHoldsTotals ? held : out;
    const auto total = [&](int r, int v) -> Floats& { return totals[v / kTileVectors][r][v % kTileVectors]; };
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v) total(r, v) = Floats{};
    }
    for (std::int64_t step = 0; step < steps; ++step, in += kRows) {
      prefetch(step);
      Ints sums[Rows][kVectors];
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v)
          sums[r][v] = Type == DType::kInt8 ? splat_word(&in[r].start) : Ints{};
      }
      LONGREACH_UNROLLED_FOR(int quad = 0; quad < kStep / 4; ++quad) {
        if (kStreams && quad % kWordQuads == 0) prefetch_weights(words(panels[0], quad), kPanelWidth * 4);
        Ints w[kVectors];
        LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v)
          w[v] = codes(panels[v / kTileVectors], quad, v % kTileVectors);
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const Ints x = splat_word(in[r].codes + 4 * quad);
          LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v) sums[r][v] = dot_bytes(sums[r][v], w[v], x);
        }
      }
      if (kStreams) prefetch_weights(words(panels[0], kStep / 4), kPanelWidth * 4);
      LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v) {
        const Half* grid = reinterpret_cast<const Half*>(words(panels[v / kTileVectors], kStep / 4)) +
                           v % kTileVectors * kLanes;
        const Floats weight_step = load_halves(grid);
        const Floats minus_zero = Type == DType::kInt4 ? -load_halves(grid + kPanelWidth) : Floats{};
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          Floats sum = to_floats(byte_total(sums[r][v])) * in[r].step;
          if constexpr (Type == DType::kInt4) sum = fma(minus_zero, splat(in[r].sum), sum);
          total(r, v) = fma(sum, weight_step, total(r, v));
        }
      }
      LONGREACH_UNROLLED_FOR(const std::byte*& panel : panels) panel += kGroupBytes;
      // Without this, GCC keeps a second copy of the totals on the stack.
      if constexpr (!kHoldsTotals) asm("" ::: "memory");
    }
    if constexpr (kHoldsTotals) {
      LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) copy_tile<Rows>(held[i], out[i]);
    }
  }

 private:
  static constexpr std::int64_t kGroupBytes = kPanelWidth * reference::WeightLayout::group_bytes(Type);
  static constexpr int kWordQuads = 8 / bits_of(Type);

  static const std::byte* words(const std::byte* group, int quad) {
    return group + quad / kWordQuads * kPanelWidth * 4;
  }

  static Ints codes(const std::byte* group, int quad, int vector) {
    const Ints bits = load<Ints>(words(group, quad) + vector * sizeof(Ints));
    return Type == DType::kInt8 ? bits : bits >> (quad % 2 * 4) & 0x0F0F0F0F;
  }
};

LONGREACH_END_ISA
