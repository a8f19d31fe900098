#pragma once

#include "kernels/cpu/attention_tile.h"

LONGREACH_BEGIN_ISA

// Blocks in float16, which are read where they lie. The arithmetic is in float32.
class HalfTile {
 public:
  explicit HalfTile(std::int64_t dim) : dim_(dim) {}

  template <int Rows>
  void compute_logits(const RowRange& rows, Blocks blocks, Logits& logits) const {
    const QueryPlacer<Rows> placer(rows);
    alignas(64) float placed[Rows][kMaxHeadDim + 16];
    for (std::size_t b = 0; b < blocks.size(); ++b) {
      for (int r = 0; r < Rows && starts_page(rows.queries, blocks, b); ++r)
        placer.place(r, blocks[b].index / kPageBlocks, placed[r]);
      const MatrixView<const Half> keys = reference::block_keys(blocks[b].data, dim_);
      const std::byte* next = blocks[std::min(b + 1, blocks.size() - 1)].data;
      for (std::int64_t key = 0; key < kBlockTokens; key += kPanelWidth) {
        Floats sums[Rows][kTileVectors] = {};
        // The hardware cannot guess where the next block lies, and a decoded token reads each block once.
        const std::byte* ahead = next + key * 4 * dim_;
        accumulate(sums, placed, 0, keys.slice_cols(key, kPanelWidth), [&](std::int64_t channel) {
          LONGREACH_UNROLLED_FOR(int line = 0; line < kPanelWidth * 4; line += 64)
            __builtin_prefetch(ahead + channel * kPanelWidth * 4 + line, 0, 2);
        });
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
            store(&logits.at[r][b * kBlockTokens + key + v * kLanes], sums[r][v]);
        }
      }
    }
  }

  template <int Rows>
  void weigh_values(const RowRange& rows, Blocks blocks, Logits& weights, TileResult& result) const {
    exponentiate_rows(Rows, blocks, weights, result);
    const std::int64_t last_position = rows.position(Rows - 1);
    for_each_panel(dim_, [&](std::int64_t channel, auto vectors) {
      constexpr int kVectors = vectors;
      Floats sums[Rows][kVectors] = {};
      for (std::size_t b = 0; b < blocks.size(); ++b) {
        // What lies past the last query is stale, and zero times it need not be zero.
        const MatrixView<const Half> values =
            reference::block_values(blocks[b].data, dim_)
                .slice_rows(0, reference::visible_keys(blocks[b], last_position));
        accumulate(sums, weights.at, b * kBlockTokens, values.slice_cols(channel, kVectors * kLanes),
                   [](std::int64_t) {});
      }
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v)
          store(&result.values[r][channel + v * kLanes], sums[r][v]);
      }
    });
  }

 private:
  // sums += a * b, where `a` is Rows x depth and `b` is depth x Vectors vectors. Each step calls
  // prefetch(step).
  template <int Rows, int Vectors, std::size_t Stride, class Prefetch>
  [[gnu::always_inline]] static void accumulate(Floats (&sums)[Rows][Vectors], const float (*a)[Stride],
                                                std::int64_t first, MatrixView<const Half> b,
                                                const Prefetch& prefetch) {
    const Half* from = b.data;

#pragma GCC unroll 4
    for (std::int64_t k = 0; k < b.rows; ++k, from += b.stride) {
      prefetch(k);
      Floats w[Vectors];
      LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v) w[v] = load_halves(from + v * kLanes);
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        const Floats x = splat(a[r][first + k]);
        LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v) sums[r][v] = fma(x, w[v], sums[r][v]);
      }
    }
  }

  std::int64_t dim_;
};

LONGREACH_END_ISA
