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
  // A span is the inputs whose codes fill a vector. Its products fit in the sums of dot_bytes.
  static constexpr int kSpans = kStep / sizeof(Ints);
  static_assert(kSpans == 32 / kByteSumBits);
  struct Input {
    std::int8_t codes[kStep];
    float step;
    float sum;  // Of the rounded activations.
    // From which a span's sum with int8 codes comes out as one with the codes less their zero.
    std::int32_t starts[kSpans];
  };

  static void prepare(const ConstMatrix& rows, std::int64_t col, bool rotated, Input* to) {
    if (rows.rows == kRows) return prepare_rows<kRows>(rows, col, rotated, to);
    for (std::int64_t r = 0; r < rows.rows; ++r) prepare_rows<1>(rows.slice_rows(r, 1), col, rotated, to + r);
  }

 private:
  // Each stage is taken for all rows before the next, so that their long chains run side by side. Lane r of
  // `steps`, and of the like, is for row r.
  template <int Rows>
  static void prepare_rows(const ConstMatrix& rows, std::int64_t col, bool rotated, Input* to) {
    Group groups[Rows];
    Ints bounds[Rows];
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      float padded[kStep];
      const float* from = rows.row(r) + col;
      if (rows.cols - col < kStep) [[unlikely]] {
        std::fill_n(padded, kStep, 0.0F);
        copy_lanes(padded, from, rows.cols - col);
        from = padded;
      }
      Group x;
      LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i) x[i] = load(from + i * kLanes);
      if (rotated) hadamard_unscaled(x);
      LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i) groups[r][i] = x[i];
      bounds[r] = bound_of(x);
    }
    // Activations whose squares underflow are far below the last.
    const Floats steps = max(splat(1e-17F), Floats(reduce_each(bounds, kLarger)) * (1 / kTopCode));
    const Floats inverses = 1 / steps;
    Ints sums[kSpans][Rows];
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      const auto rounded = [&](int i) { return round_to_ints(groups[r][i] * inverses[r]); };
      LONGREACH_UNROLLED_FOR(int span = 0; span < kSpans; ++span) {
        const Ints codes = pack_bytes(rounded(4 * span), rounded(4 * span + 1), rounded(4 * span + 2),
                                      rounded(4 * span + 3));
        store(to[r].codes + span * sizeof(Ints), codes);
        sums[span][r] = dot_bytes(Ints{}, Ints{} + 0x01010101, codes);
      }
    }
    Ints totals{};
    LONGREACH_UNROLLED_FOR(int span = 0; span < kSpans; ++span) {
      const Ints sum =
          reduce_each(sums[span], [](Ints a, Ints b) { return Ints(ByteSums(a) + ByteSums(b)); });
      const auto starts = Ints(-(ByteSums(sum) * kInt8Zero));
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) to[r].starts[span] = starts[r];
      totals += byte_total(sum);
    }
    const Floats true_steps = rotated ? steps / 8 : steps;
    const Floats true_sums = true_steps * to_floats(totals);
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      to[r].step = true_steps[r];
      to[r].sum = true_sums[r];
    }
  }

  static constexpr float kTopCode = kByteSumBits < 32 ? 126.9F : 127.4F;
  // The bits of magnitudes order as those do, with NaN on top.
  static constexpr auto kLarger = [](auto a, auto b) { return a > b ? a : b; };

  // The largest lane is what kTopCode must stand for.
  [[gnu::always_inline]] static Ints bound_of(const Group& x) {
    Ints bound{};
    const auto raise = [&](Floats to) { bound = kLarger(bound, Ints(abs(to))); };
    LONGREACH_UNROLLED_FOR(const Floats values : x) raise(values);
    if constexpr (kByteSumBits < 32) {
      // Two neighbours, each times a code of up to 255, must sum within 16 bits.
      LONGREACH_UNROLLED_FOR(const Floats values : x) raise(values + swap_lanes<1>(values));
      Floats quarters[kSpans] = {};
      LONGREACH_UNROLLED_FOR(int i = 0; i < kGroupVectors; ++i)
        quarters[i / 4] = fma(x[i], x[i], quarters[i / 4]);
      LONGREACH_UNROLLED_FOR(Floats& squares : quarters) {
        squares += swap_lanes<4>(squares);
        squares += swap_lanes<1>(squares);
      }
      raise(sqrt(max(quarters[0], quarters[kSpans - 1])) * (kTopCode / kLongestInputQuarter));
    }
    return bound;
  }
};

// With 32 registers, one panel keeps all in them: 6 x 2 sums of a group + 6 x 2 totals + 2 operands + 1
// broadcast. Two panels take three eighths fewer loads a product, but leave the totals in memory.
template <DType Type, int PanelsAtOnce>
struct CodedFormat : CodedInputs {
  static constexpr int kPanels = PanelsAtOnce;
  // A tile of one or two rows would leave the memory idle. From nine, two passes are as fast.
  static constexpr int kPassRows = std::min(8, kTileRows);

  template <int Rows, int Count, class Prefetch>
  [[gnu::noinline]] static void product(const Input* in, Panels<Count> panels, std::int64_t steps,
                                        Tiles<Rows, Count>& out, const Prefetch& wanted) {
    Prefetch prefetch = wanted;  // Passed by value, it would be copied through the stack, with a stall.
    constexpr int kVectors = Count * kTileVectors;
    constexpr bool kStreams = Prefetch::kStreams;
    constexpr bool kHoldsTotals = 2 * Rows * Count <= kTileRows;
    const auto input = [&](int r) -> const Input& { return in[r / kRows * steps * kRows + r % kRows]; };
    Tiles<Rows, Count> held;
    Tiles<Rows, Count>& totals = kHoldsTotals ? held : out;
    const auto total = [&](int r, int v) -> Floats& { return totals[v / kTileVectors][r][v % kTileVectors]; };
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v) total(r, v) = Floats{};
    }
    for (std::int64_t step = 0; step < steps; ++step, in += kRows) {
      prefetch(step);
      Ints sums[Rows][kVectors];
      Ints earlier[Rows][kVectors];
      LONGREACH_UNROLLED_FOR(int quad = 0; quad < kStep / 4; ++quad) {
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          if (quad % kSummedQuads != 0) continue;
          LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v) {
            earlier[r][v] = quad == 0 ? Ints{} : byte_total(sums[r][v]);
            sums[r][v] = Type == DType::kInt8 ? splat_word(&input(r).starts[quad / kSummedQuads]) : Ints{};
          }
        }
        if (kStreams && quad % kWordQuads == 0) prefetch_weights(words(panels[0], quad), kPanelWidth * 4);
        Ints w[kVectors];
        LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v)
          w[v] = codes(panels[v / kTileVectors], quad, v % kTileVectors);
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const Ints x = splat_word(input(r).codes + 4 * quad);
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
          Floats sum = to_floats(byte_total(sums[r][v]) + earlier[r][v]) * input(r).step;
          if constexpr (Type == DType::kInt4) sum = fma(minus_zero, splat(input(r).sum), sum);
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
  // The small codes of int4 leave room for a whole group in one sum.
  static constexpr int kSummedQuads = kStep / 4 / (Type == DType::kInt8 ? kSpans : 1);

  static const std::byte* words(const std::byte* group, int quad) {
    return group + quad / kWordQuads * kPanelWidth * 4;
  }

  static Ints codes(const std::byte* group, int quad, int vector) {
    const Ints bits = load<Ints>(words(group, quad) + vector * sizeof(Ints));
    return Type == DType::kInt8 ? bits : bits >> (quad % 2 * 4) & 0x0F0F0F0F;
  }
};

LONGREACH_END_ISA
