#pragma once

#include "kernels/cpu/attention_tile.h"
#include "kernels/cpu/coded_blocks.h"

LONGREACH_BEGIN_ISA

// Quantised blocks. Queries and weights are rounded to 16 bits, where products take half the time of float32
// ones. Their sums are exact, so either source of coded_blocks.h gives the same bits.
template <class Source>
class CodedTile {
 public:
  CodedTile(const Source& source, Blocks blocks, DType type, std::int64_t dim)
      : source_(source),
        dim_(dim),
        key_unit_offset_(key_codes(type, dim).unit_offset()),
        value_unit_offset_(values_offset(dim, type) + value_codes(type, dim).unit_offset()),
        all_(blocks) {}

  template <int Rows>
  void compute_logits(const RowRange& rows, Blocks blocks, Logits& logits) const {
    const QueryPlacer<Rows> placer(rows);
    alignas(64) std::int16_t placed[Rows][kMaxHeadDim + 32];
    float units[Rows] = {};
    for (std::size_t b = 0; b < blocks.size(); ++b) {
      if (starts_page(rows.queries, blocks, b)) place(placer, blocks[b].index / kPageBlocks, placed, units);
      for (std::size_t key = b * kBlockTokens; key < (b + 1) * kBlockTokens; key += kPanelWidth) {
        Ints sums[Rows][kTileVectors] = {};
        accumulate(sums, placed, 0, dim_, source_.keys(b, key % kBlockTokens));
        const auto key_unit = load<float>(blocks[b].data + key_unit_offset_);
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
            store(&logits.at[r][key + v * kLanes], to_floats(sums[r][v]) * (units[r] * key_unit));
        }
      }
    }
  }

  template <int Rows>
  void weigh_values(const RowRange& /*rows*/, Blocks blocks, Logits& weights, TileResult& result) const {
    exponentiate_rows(Rows, blocks, weights, result);
    alignas(64) std::int16_t rounded[Rows][kTileKeys + 32];
    const auto value_unit = [&](const BlockRef& block) {
      return load<float>(block.data + value_unit_offset_);
    };
    float largest_unit = 0;
    for (const BlockRef& block : all_) largest_unit = std::max(largest_unit, value_unit(block));
    float units[Rows];
    for (int r = 0; r < Rows; ++r) {
      units[r] = unit_for(1, result.total[r]) * largest_unit;
      const float inverse = 1 / units[r];
      for (std::size_t b = 0; b < blocks.size(); ++b) {
        const float scale = value_unit(blocks[b]) * inverse;
        LONGREACH_UNROLLED_FOR(std::int64_t key = 0; key < kBlockTokens; key += kLanes) {
          store_words(&rounded[r][b * kBlockTokens + key],
                      round_to_ints(load(&weights.at[r][b * kBlockTokens + key]) * scale));
        }
      }
    }
    for_each_panel(dim_, [&](std::int64_t channel, auto vectors) {
      constexpr int kVectors = vectors;
      Ints sums[Rows][kVectors] = {};
      for (std::size_t b = 0; b < blocks.size(); ++b)
        accumulate(sums, rounded, b * kBlockTokens, kBlockTokens, source_.values(b, channel));
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v)
          store(&result.values[r][channel + v * kLanes], to_floats(sums[r][v]) * units[r]);
      }
    });
  }

 private:
  // In which numbers with this largest size and this sum of sizes each fit in 16 bits, and their products
  // with any others sum within 32. The sum comes first, so that a NaN reaches the result.
  static float unit_for(float largest, float sum) { return std::max({sum / 65000, largest / 32700, 1e-30F}); }

  // Each step is taken for all rows before the next, so that their long chains run side by side.
  template <int Rows, std::size_t Stride>
  void place(const QueryPlacer<Rows>& placer, std::int64_t page, std::int16_t (&to)[Rows][Stride],
             float (&units)[Rows]) const {
    alignas(64) float queries[Rows][kMaxHeadDim + 16];
    for (int r = 0; r < Rows; ++r) placer.place(r, page, queries[r]);
    for (int r = 0; r < Rows; ++r) {
      Floats peaks{};
      Floats sums{};
      for (std::int64_t c = 0; c < dim_; c += kLanes) {
        peaks = max(peaks, abs(load(&queries[r][c])));
        sums += abs(load(&queries[r][c]));
      }
      units[r] = unit_for(max_of(peaks), sum_of(sums));
    }
    for (int r = 0; r < Rows; ++r) {
      const float inverse = 1 / units[r];
      for (std::int64_t c = 0; c < dim_; c += kLanes)
        store_words(&to[r][c], round_to_ints(load(&queries[r][c]) * inverse));
    }
  }

  // sums += a * b, over `depth` columns of `a` from `first` on.
  template <int Rows, int Vectors, std::size_t Stride, class Panel>
  [[gnu::always_inline]] static void accumulate(Ints (&sums)[Rows][Vectors],
                                                const std::int16_t (&a)[Rows][Stride], std::size_t first,
                                                std::int64_t depth, const Panel& b) {
    for (std::int64_t run = 0; run < depth / 8; ++run) {
      LONGREACH_UNROLLED_FOR(int k = 0; k < 8; k += 2) {
        Ints w[Vectors];
        LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v) w[v] = b(8 * run + k, v);
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const Ints x = splat_word(&a[r][first + 8 * run + k]);
          LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v) sums[r][v] = dot_words(sums[r][v], x, w[v]);
        }
      }
    }
  }

  Source source_;
  std::int64_t dim_;
  std::int64_t key_unit_offset_;
  std::int64_t value_unit_offset_;
  Blocks all_;  // Even those that some rows cannot see, so that no row's result depends on its batch.
};

constexpr std::int64_t tile_room_bytes(std::int64_t dim) { return WidenedBlocks::room_bytes(dim); }

template <class Body>
void with_quantized_tile(const TileWork& work, std::byte* room, const Body& body) {
  const Blocks blocks = work.blocks;
  const DType type = work.type;
  const std::int64_t dim = work.dim;
  const auto with_source = [&](const auto& source) {
    if (work.rows <= kTileRows) return body(CodedTile(source, blocks, type, dim));
    body(CodedTile(WidenedBlocks(source, blocks.size(), dim, room), blocks, type, dim));
  };
  if (type == DType::kInt8) return with_source(BlocksInPlace<DType::kInt8>(blocks, dim));
  with_source(BlocksInPlace<DType::kInt4>(blocks, dim));
}

LONGREACH_END_ISA
