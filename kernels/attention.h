#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/blocks.h"
#include "kernels/tensor.h"

namespace longreach::kernels {

// Rotations of the channel pairs (i, i + dim / 2), in device memory. Each row holds dim / 2 cosines, then
// as many sines. A rotation by any distance is one by whole pages followed by one by the rest.
struct Rope {
  ConstMatrix by_token;  // Row r rotates by r positions, for r below kPageTokens.
  ConstMatrix by_page;   // Row r rotates by r pages.
};

// The host copy of a Rope's rows: `by_token`, then `pages` rows of `by_page`. Each key and each query meets
// `by_token` exactly once, so those rows also multiply them by `scale`, and the pairs that rotate by
// `rotated_scale` too.
std::vector<float> rope_table(std::span<const double> frequencies, std::int64_t pages, double scale = 1,
                              double rotated_scale = 1);

// Queries at consecutive positions, or `step` apart, before any rotation.
struct Queries {
  ConstMatrix rows;  // [token][query head][channel]
  HeadShape heads;
  Rope rope;
  std::int64_t first_position = 0;
  std::int64_t step = 1;
  // If set, every page seems to start this many positions back, wherever it really is.
  std::optional<std::int64_t> fold;
  // If set, a query attends only to this many keys, of which its own is the last. Selection ignores it.
  std::optional<std::int64_t> sliding_window;

  std::int64_t position(std::int64_t row) const { return first_position + row * step; }

  // Stored keys are rotated by their offset in their page, so a query is rotated by this much to meet them.
  std::int64_t distance(std::int64_t row, std::int64_t page) const {
    return fold ? *fold : position(row) - page * kPageTokens;
  }
};

// For each KV head, the same number of blocks, in rising order. The list is in host memory. No block lies in
// a later page than the first query.
struct BlockLists : MatrixView<const BlockRef> {
  DType type = DType::kF16;

  BlockLists slice(std::int64_t first, std::int64_t count) const { return {slice_cols(first, count), type}; }
};

// Attention over some of the keys. Two results over different keys merge into the result over both.
struct PartialAttention {
  Matrix values;  // [token][query head][channel]: the sum of exp(logit - peak) * value
  Matrix peak;    // [token][query head]: the largest logit
  Matrix total;   // [token][query head]: the sum of exp(logit - peak)
};

// Lists are attended in tiles of this many blocks, merged in order. So a list may be cut into calls at
// multiples of it, and not one bit of the result changes. A GPU promises that only for a few rows, so where
// a list is cut must never depend on free memory.
inline constexpr std::int64_t kTileBlocks = 8;

// The sketches of consecutive pages of one layer. The list is in host memory.
struct SketchRun {
  std::span<const std::byte* const> pages;
  std::int64_t first_page = 0;
};

}  // namespace longreach::kernels
