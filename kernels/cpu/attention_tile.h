#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "kernels/cpu/device.h"
#include "kernels/reference/head.h"

// A tile is up to kTileBlocks blocks of one KV head. There is a class for each format of blocks, with:
//   compute_logits  of some rows and all the keys, whether a row may see them or not;
//   weigh_values    which turns the logits into weights, given their peaks, and sums those and the values.
LONGREACH_BEGIN_ISA

inline constexpr std::int64_t kTileKeys = kTileBlocks * kBlockTokens;
inline constexpr int kBlockVectors = kBlockTokens / kLanes;

using Blocks = std::span<const BlockRef>;

// The blocks of a tile, how many rows will meet them, and the blocks that the same thread reads next, if any.
struct TileWork {
  Blocks blocks;
  DType type;
  std::int64_t dim;
  std::int64_t rows;
  Blocks next;
};

// Up to a tile of the queries of one KV head. They count through the heads of the group, then the tokens.
class RowRange {
 public:
  RowRange(const Queries& all, std::int64_t of_kv_head, std::int64_t first)
      : queries(all), kv_head(of_kv_head) {
    const std::int64_t group = all.heads.group();
    count = std::min<std::int64_t>(kTileRows, all.rows.rows * group - first);
    std::int64_t token = first / group;
    std::int64_t member = first % group;
    for (int r = 0; r < kTileRows; ++r) {
      tokens_[r] = token;
      heads_[r] = kv_head * group + member;
      if (++member < group) continue;
      member = 0;
      ++token;
    }
  }

  std::int64_t token(std::int64_t r) const { return tokens_[r]; }
  std::int64_t head(std::int64_t r) const { return heads_[r]; }
  std::int64_t position(std::int64_t r) const { return queries.position(tokens_[r]); }

  const Queries& queries;
  std::int64_t kv_head;
  std::int64_t count;

 private:
  std::int64_t tokens_[kTileRows];
  std::int64_t heads_[kTileRows];
};

// Rows are a little longer than they need be, or all would fall into the same few sets of the cache.
struct Logits {
  alignas(64) float at[kTileRows][kTileKeys + 16];
};

// The attention of a few rows to one tile.
struct TileResult {
  alignas(64) float values[kTileRows][kMaxHeadDim + 16];
  float peak[kTileRows];
  float total[kTileRows];
};

// Replaces the logits of whole blocks by exp(logit - peak), and returns the sum.
inline float exponentiate(float* logits, std::int64_t count, float peak) {
  Floats totals{};
  for (std::int64_t key = 0; key < count; key += kBlockTokens) {
    Floats weights[kBlockVectors];
    LONGREACH_UNROLLED_FOR(int v = 0; v < kBlockVectors; ++v)
      weights[v] = load(logits + key + v * kLanes) - peak;
    exp_each(weights);
    LONGREACH_UNROLLED_FOR(int v = 0; v < kBlockVectors; ++v) {
      store(logits + key + v * kLanes, weights[v]);
      totals += weights[v];
    }
  }
  return sum_of(totals);
}

inline void exponentiate_rows(std::int64_t rows, Blocks blocks, Logits& logits, TileResult& result) {
  for (std::int64_t r = 0; r < rows; ++r)
    result.total[r] = exponentiate(logits.at[r], std::ssize(blocks) * kBlockTokens, result.peak[r]);
}

// Whether queries must be placed anew to meet blocks[b], after meeting the block before it.
inline bool starts_page(const Queries& queries, Blocks blocks, std::size_t b) {
  return b == 0 || (!queries.fold && blocks[b].index / kPageBlocks != blocks[b - 1].index / kPageBlocks);
}

// reference::place_query for some rows, in whole vectors where the head allows: a load that spans two
// narrower stores would wait for them to reach the cache. The rotation within a page is the same for every
// page, so it is made once.
template <int Rows>
class QueryPlacer {
 public:
  explicit QueryPlacer(const RowRange& rows)
      : rows_(rows), half_(rows.queries.heads.dim / 2), scale_(1 / std::sqrt(static_cast<float>(2 * half_))) {
    const Queries& queries = rows.queries;
    for (int r = 0; r < Rows && half_ % kLanes == 0; ++r) {
      rotate(queries.rows.row(rows.token(r)) + rows.head(r) * 2 * half_,
             queries.rope.by_token.row(queries.distance(rows.token(r), 0) % kPageTokens), 1, turned_[r]);
    }
  }

  [[gnu::always_inline]] void place(int r, std::int64_t page, float* out) const {
    const Queries& queries = rows_.queries;
    if (half_ % kLanes != 0) return reference::place_query(queries, rows_.token(r), rows_.head(r), page, out);
    rotate(turned_[r], queries.rope.by_page.row(queries.distance(rows_.token(r), page) / kPageTokens), scale_,
           out);
  }

 private:
  [[gnu::always_inline]] void rotate(const float* in, const float* angles, float scale, float* out) const {
    for (std::int64_t c = 0, half = half_; c < half; c += kLanes) {
      const Floats x = load(in + c);
      const Floats y = load(in + half + c);
      const Floats cosine = load(angles + c);
      const Floats sine = load(angles + half + c);
      store(out + c, fma(x, cosine, -(y * sine)) * scale);
      store(out + half + c, fma(y, cosine, x * sine) * scale);
    }
  }

  alignas(64) float turned_[Rows][kMaxHeadDim + 16];
  const RowRange& rows_;
  std::int64_t half_;
  float scale_;
};

// Calls body(channel, vectors) for each panel of a head's channels, with its width as a constant.
template <class Body>
void for_each_panel(std::int64_t dim, const Body& body) {
  std::int64_t channel = 0;
  for (; channel + kPanelWidth <= dim; channel += kPanelWidth)
    body(channel, std::integral_constant<int, kTileVectors>());
  if constexpr (kPanelWidth > kHeadDimStep) {
    if (channel < dim) body(channel, std::integral_constant<int, 1>());
  }
}

LONGREACH_END_ISA
