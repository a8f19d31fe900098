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
//   weigh_values    which sums the values, with the weights that the logits were turned into.
LONGREACH_BEGIN_ISA

inline constexpr std::int64_t kTileKeys = kTileBlocks * kBlockTokens;

using Blocks = std::span<const BlockRef>;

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

// Whether queries must be placed anew to meet blocks[b], after meeting the block before it.
inline bool starts_page(const Queries& queries, Blocks blocks, std::size_t b) {
  return b == 0 || (!queries.fold && blocks[b].index / kPageBlocks != blocks[b - 1].index / kPageBlocks);
}

// reference::place_query for row `r`, in whole vectors where the head allows. A load that spans two narrower
// stores would wait for them to reach the cache.
inline void place_query(const RowRange& rows, int r, std::int64_t page, float* out) {
  const Queries& queries = rows.queries;
  const std::int64_t half = queries.heads.dim / 2;
  if (half % kLanes != 0) return reference::place_query(queries, rows.token(r), rows.head(r), page, out);
  const std::int64_t distance = queries.distance(rows.token(r), page);
  const float* in = queries.rows.row(rows.token(r)) + rows.head(r) * 2 * half;
  const float* const angle_rows[] = {queries.rope.by_token.row(distance % kPageTokens),
                                     queries.rope.by_page.row(distance / kPageTokens)};
  const float scale = 1 / std::sqrt(static_cast<float>(2 * half));
  for (std::int64_t c = 0; c < half; c += kLanes) {
    Floats x = load(in + c);
    Floats y = load(in + half + c);
    LONGREACH_UNROLLED_FOR(const float* angles : angle_rows) {
      const Floats cosine = load(angles + c);
      const Floats sine = load(angles + half + c);
      const Floats rotated = fma(x, cosine, -(y * sine));
      y = fma(y, cosine, x * sine);
      x = rotated;
    }
    store(out + c, x * scale);
    store(out + half + c, y * scale);
  }
}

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
