#pragma once

#include "kernels/attention.h"
#include "kernels/cuda/kernel.cuh"

// One head's vectors, and where they lie in a block. A pair is the channels (i, i + dim / 2).
namespace longreach::kernels::cuda {

static_assert(kBlockTokens == kLanes && kPageBlocks == kWarps && kTileBlocks == kWarps,
              "a lane takes a token, a warp a block, and a block of threads a page or a tile");

// `angles` is a row of a Rope's table.
__device__ __forceinline__ float2 rotate(float2 pair, const float* angles, int i, int half) {
  return make_float2(pair.x * angles[i] - pair.y * angles[half + i],
                     pair.y * angles[i] + pair.x * angles[half + i]);
}

// Queries as a kernel takes them.
struct QueryRows {
  explicit QueryRows(const Queries& queries)
      : rows(queries.rows),
        rope(queries.rope),
        first_position(queries.first_position),
        step(queries.step),
        fold(queries.fold.value_or(-1)),
        sliding_window(queries.sliding_window.value_or(INT64_MAX)),
        count(static_cast<int>(queries.rows.rows)),
        group(static_cast<int>(queries.heads.group())),
        dim(static_cast<int>(queries.heads.dim)) {}

  __device__ std::int64_t position(int row) const { return first_position + row * step; }

  // Whether a query sees the key that lies this far before it. A negative distance wraps, and is too far.
  __device__ bool sees(std::int64_t distance) const {
    return static_cast<std::uint64_t>(distance) < static_cast<std::uint64_t>(sliding_window);
  }

  // A pair of a query as it meets the keys of `page`, scaled so that a dot product is a logit.
  __device__ float2 pair(int row, int head, std::int64_t page, int i) const {
    const int half = dim / 2;
    const std::int64_t distance = fold >= 0 ? fold : position(row) - page * kPageTokens;
    const float* query = rows.row(row) + head * dim;
    float2 rotated = make_float2(query[i], query[half + i]);
    rotated = rotate(rotated, rope.by_token.row(distance % kPageTokens), i, half);
    rotated = rotate(rotated, rope.by_page.row(distance / kPageTokens), i, half);
    const float scale = 1 / sqrtf(static_cast<float>(dim));
    return make_float2(rotated.x * scale, rotated.y * scale);
  }

  ConstMatrix rows;
  Rope rope;
  std::int64_t first_position;
  std::int64_t step;
  std::int64_t fold;  // Negative if there is none.
  std::int64_t sliding_window;
  int count;
  int group;
  int dim;
};

// Of the keys or the values of a block. The type of `layout` should be a constant.
__device__ __forceinline__ float element(const std::byte* matrix, const CodeLayout& layout, int row,
                                         int col) {
  if (!is_quantized(layout.type))
    return __half2float(reinterpret_cast<const __half*>(matrix)[row * static_cast<int>(layout.cols) + col]);
  const int code =
      static_cast<int>(matrix[layout.code_offset(row, col)]) >> layout.code_shift(row) & layout.top_code();
  const int base = reinterpret_cast<const std::int16_t*>(matrix + layout.bases_offset())[row];
  const int step = reinterpret_cast<const std::int16_t*>(matrix + layout.steps_offset())[row];
  return static_cast<float>(base + code * step) *
         *reinterpret_cast<const float*>(matrix + layout.unit_offset());
}

// The keys of a block, rotated back so that they meet queries that were placed for a later page. So one
// placing of a query serves all of its blocks.
template <DType Type>
class TurnedKeys {
 public:
  __device__ TurnedKeys(const QueryRows& queries, const BlockRef& block, std::int64_t page)
      : keys_(block.data),
        angles_(queries.rope.by_page.row(queries.fold >= 0 ? 0 : page - block.index / kPageBlocks)),
        half_(queries.dim / 2) {}

  __device__ float2 pair(int token, int i) const {
    const float x = element(keys_, key_codes(Type, 2 * half_), i, token);
    const float y = element(keys_, key_codes(Type, 2 * half_), half_ + i, token);
    return make_float2(fmaf(y, angles_[half_ + i], x * angles_[i]),
                       fmaf(-x, angles_[half_ + i], y * angles_[i]));
  }

 private:
  const std::byte* keys_;
  const float* angles_;
  int half_;
};

// How many of a block's keys are not after `position`. The others may hold anything, NaN included.
constexpr int visible_keys(const BlockRef& block, std::int64_t position) {
  const std::int64_t count = position + 1 - block.index * kBlockTokens;
  return count < 0 ? 0 : count > kLanes ? kLanes : static_cast<int>(count);
}

// Puts lists where the next kernel can read them, as [KV head][entry].
inline const BlockRef* send_lists(Queue& queue, BlockLists blocks) {
  const std::span<BlockRef> list = queue.list<BlockRef>(blocks.rows * blocks.cols);
  for (std::int64_t head = 0; head < blocks.rows; ++head)
    std::copy_n(blocks.row(head), blocks.cols, list.begin() + head * blocks.cols);
  return list.data();
}

}  // namespace longreach::kernels::cuda
