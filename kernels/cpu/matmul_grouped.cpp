#include "kernels/cpu/matmul_loops.h"

// Products with a checkpoint's own codes. Each group of activations is rounded to 8 bits, as in llama.cpp,
// and the sum over each grid's inputs is exact.
LONGREACH_BEGIN_ISA
namespace {

// What it leaves for a format depends only on these two.
template <int Grids, int Centre>
struct GroupedInputs {
  static constexpr std::int64_t kStep = kCodeGroupInputs;
  static constexpr int kRows = 6;
  static constexpr int kPassRows = kRows;
  // Codes of 8 bits would overflow a narrow dot_bytes, so they are widened. A quad's even inputs then come
  // first.
  static constexpr bool kWidens = Centre == 128 && kByteSumBits < 32;
  struct Input {
    std::conditional_t<kWidens, std::int16_t, std::int8_t> codes[kStep];
    float step;
    float sums[Grids];  // Of the rounded activations.
    std::int32_t
        starts[Grids];  // From which a sum with codes comes out as one with the codes less the centre.
  };

  static void prepare(const ConstMatrix& rows, std::int64_t col, bool /*rotated*/, Input* to) {
    constexpr int kVectors = kStep / kLanes;
    for (std::int64_t r = 0; r < rows.rows; ++r) {
      const float* from = rows.row(r) + col;
      Ints largest{};  // The bits of magnitudes order as those do, with NaN on top.
      LONGREACH_UNROLLED_FOR(int i = 0; i < kVectors; ++i) {
        const Ints bits = Ints(abs(load(from + i * kLanes)));
        largest = bits > largest ? bits : largest;
      }
      largest = over_lanes<1>(largest, [](Ints a, Ints b) { return a > b ? a : b; });
      to[r].step = std::max(Floats(largest)[0] / 127, 1e-30F);
    }
    for (std::int64_t r = 0; r < rows.rows; ++r) {
      const float inverse = 1 / to[r].step;
      LONGREACH_UNROLLED_FOR(int grid = 0; grid < Grids; ++grid) {
        Ints sums{};
        const int end = (grid + 1) * kVectors / Grids;
        LONGREACH_UNROLLED_FOR(int i = grid * kVectors / Grids; i < end; ++i) {
          const Ints codes = round_to_ints(max(load(rows.row(r) + col + i * kLanes) * inverse, splat(-127)));
          if constexpr (kWidens) {
            store_words(to[r].codes + i * kLanes,
                        ((lane_indices() + 1) & 2) != 0 ? swap_lanes<3>(codes) : codes);
          } else {
            store_bytes(to[r].codes + i * kLanes, codes);
          }
          sums += codes;
        }
        // Lanes 0 and 2 get those of the first and the last two inputs of each quad.
        sums = over_lanes<4>(sums + swap_lanes<1>(sums), [](Ints a, Ints b) { return a + b; });
        to[r].sums[grid] = to[r].step * static_cast<float>(sums[0] + sums[2]);
        to[r].starts[grid] =
            kWidens ? -Centre * (sums[0] + sums[2]) : byte_start(-Centre * sums[0], -Centre * sums[2]);
      }
    }
  }

 private:
  // Over the lanes that lie a multiple of Gap apart.
  template <int Gap, class Combine>
  static Ints over_lanes(Ints x, const Combine& combine) {
    if constexpr (Gap < kLanes) return over_lanes<2 * Gap>(combine(x, swap_lanes<Gap>(x)), combine);
    return x;
  }
};

// Codes of up to 6 bits, less their centre, keep the sums of a grid within the 16 bits of dot_bytes.
template <DType Type>
struct GroupedFormat : GroupedInputs<CodeFormat(Type).grids, CodeFormat(Type).centre> {
  using Input = typename GroupedFormat::Input;
  using GroupedFormat::GroupedInputs::kWidens;
  static constexpr int kPanels = 1;
  static constexpr CodeFormat kFormat{Type};
  static constexpr int kGridQuads = kCodeGroupQuads / kFormat.grids;
  static_assert(kFormat.bits == 8 || kFormat.centre * 2 * 127 * kGridQuads < 1 << 15);

  template <int Rows, int Count, class Prefetch>
  [[gnu::noinline]] static void product(const Input* in, Panels<Count> panels, std::int64_t steps,
                                        Tiles<Rows, Count>& out, Prefetch prefetch) {
    constexpr std::int64_t kGroupBytes = kPanelWidth * kFormat.bytes();
    constexpr bool kHoldsTotals = 2 * Rows <= kTileRows;
    const std::byte* panel = panels[0];
    Tile<Rows> held;
    Tile<Rows>& totals = kHoldsTotals ? held : out[0];
    LONGREACH_UNROLLED_FOR(int i = 0; i < Rows * kTileVectors; ++i)
      totals[i / kTileVectors][i % kTileVectors] = Floats{};
    for (std::int64_t step = 0; step < steps; ++step, in += GroupedFormat::kRows, panel += kGroupBytes) {
      prefetch(step);
      if (Prefetch::kStreams) prefetch_weights(panel, kGroupBytes);
      LONGREACH_UNROLLED_FOR(int grid = 0; grid < kFormat.grids; ++grid)
        add_grid<Rows>(in, panel, grid, totals);
      // Without this, GCC keeps a second copy of the totals on the stack.
      if constexpr (!kHoldsTotals) asm("" ::: "memory");
    }
    if constexpr (kHoldsTotals) copy_tile<Rows>(held, out[0]);
  }

 private:
  using Words = std::uint16_t __attribute__((vector_size(sizeof(Ints))));

  template <int Rows>
  [[gnu::always_inline]] static void add_grid(const Input* in, const std::byte* group, int grid,
                                              Tile<Rows>& totals) {
    Ints sums[Rows][kTileVectors];
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r)
      sums[r][0] = sums[r][1] = splat_word(&in[r].starts[grid]);
    constexpr int kParts = kWidens ? 2 : 1;  // Of a quad.
    LONGREACH_UNROLLED_FOR(int part = grid * kGridQuads * kParts; part < (grid + 1) * kGridQuads * kParts;
                           ++part) {
      Ints w[] = {levels(group, part / kParts, 0), levels(group, part / kParts, 1)};
      if constexpr (kWidens) {
        for (Ints& codes : w) codes = Ints(part % 2 == 0 ? Words(codes) & 0xFF : Words(codes) >> 8);
      }
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        const Ints x = splat_word(in[r].codes + 4 / kParts * part);
        LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
          sums[r][v] = kWidens ? dot_words(sums[r][v], w[v], x) : dot_bytes(sums[r][v], w[v], x);
      }
    }
    const auto* halves =
        reinterpret_cast<const Half*>(group + kFormat.bits * kPanelWidth * 4) + grid * kPanelWidth;
    LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
      const Floats weight_step = load_halves(halves + v * kLanes);
      const Floats shift = kFormat.has_zeros
                               ? static_cast<float>(kFormat.centre) -
                                     load_halves(halves + kFormat.grids * kPanelWidth + v * kLanes)
                               : Floats{};
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        Floats sum = to_floats(kWidens ? sums[r][v] : byte_total(sums[r][v])) * in[r].step;
        if constexpr (kFormat.has_zeros) sum = fma(shift, splat(in[r].sums[grid]), sum);
        totals[r][v] = fma(sum, weight_step, totals[r][v]);
      }
    }
  }

  [[gnu::always_inline]] static Ints levels(const std::byte* group, int quad, int vector) {
    const auto word = [&](const BitPlane& plane) {
      return load<Ints>(group + (plane.word(quad) * kTileVectors + vector) * sizeof(Ints));
    };
    constexpr BitPlane kLow = kFormat.low;
    constexpr BitPlane kHigh = kFormat.high;
    Ints codes = word(kLow) >> kLow.shift(quad) & static_cast<std::int32_t>(kLow.mask());
    if constexpr (kHigh.bits > 0) {
      const int up = kLow.bits - kHigh.shift(quad);
      codes |= (up > 0 ? word(kHigh) << up : word(kHigh) >> -up) &
               static_cast<std::int32_t>(kHigh.mask() << kLow.bits);
    }
    return kFormat.is_mxfp4 ? look_up_bytes(kMxfp4Positive, kMxfp4Negative, codes) : codes;
  }
};

}  // namespace

void CpuDevice::multiply_grouped(std::span<const Product> products) {
  with_grouped_type(products.front().weights.type,
                    [&](auto type) { multiply<GroupedFormat<type>>(products); });
}

LONGREACH_END_ISA
