#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "kernels/attention.h"
#include "kernels/half.h"

// One head's vectors, and where they lie in a block.
namespace longreach::kernels::reference {

using HeadVector = std::array<float, kMaxHeadDim>;

// `angles` is a row of a Rope's table.
inline void rotate(const float* in, const float* angles, std::int64_t dim, float* __restrict out,
                   float scale = 1) {
  const std::int64_t half = dim / 2;
  // Runs of a constant length become whole vectors on any processor.
  for (std::int64_t run = 0; run < half; run += kHeadDimStep / 2) {
    for (std::int64_t i = run; i < run + kHeadDimStep / 2; ++i)
      out[i] = (in[i] * angles[i] - in[half + i] * angles[half + i]) * scale;
    for (std::int64_t i = run; i < run + kHeadDimStep / 2; ++i)
      out[half + i] = (in[half + i] * angles[i] + in[i] * angles[half + i]) * scale;
  }
}

// A query as it meets the keys of `page`, scaled so that a dot product is a logit.
inline void place_query(const Queries& queries, std::int64_t row, std::int64_t head, std::int64_t page,
                        float* out) {
  const std::int64_t dim = queries.heads.dim;
  const std::int64_t distance = queries.distance(row, page);
  HeadVector rotated;
  rotate(queries.rows.row(row) + head * dim, queries.rope.by_token.row(distance % kPageTokens), dim,
         rotated.data());
  rotate(rotated.data(), queries.rope.by_page.row(distance / kPageTokens), dim, out,
         1 / std::sqrt(static_cast<float>(dim)));
}

// How many of a block's keys are not after `position`.
inline std::int64_t visible_keys(const BlockRef& block, std::int64_t position) {
  return std::clamp<std::int64_t>(position + 1 - block.index * kBlockTokens, 0, kBlockTokens);
}

// How many of a block's keys lie behind the sliding window of the query at `position`.
inline std::int64_t passed_keys(const Queries& queries, const BlockRef& block, std::int64_t position) {
  return queries.sliding_window ? visible_keys(block, position - *queries.sliding_window) : 0;
}

inline MatrixView<Half> block_keys(std::byte* block, std::int64_t dim) {
  return {reinterpret_cast<Half*>(block), dim, kBlockTokens};
}
inline MatrixView<Half> block_values(std::byte* block, std::int64_t dim) {
  return {reinterpret_cast<Half*>(block) + dim * kBlockTokens, kBlockTokens, dim};
}
inline MatrixView<const Half> block_keys(const std::byte* block, std::int64_t dim) {
  return block_keys(const_cast<std::byte*>(block), dim);
}
inline MatrixView<const Half> block_values(const std::byte* block, std::int64_t dim) {
  return block_values(const_cast<std::byte*>(block), dim);
}

}  // namespace longreach::kernels::reference
