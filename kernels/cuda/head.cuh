#pragma once

#include "kernels/cuda/kernel.cuh"
#include "kernels/paged.h"

// One head's vectors, and where they lie in a block. A pair is the channels (i, i + dim / 2).
namespace longreach::kernels::cuda {

static_assert(kBlockTokens == kLanes && kPageBlocks == kWarps && kTileBlocks == kWarps,
              "a lane takes a token, a warp a block, and a block of threads a page or a tile");

// `angles` is a row of a Rope's table.
__device__ __forceinline__ float2 rotate(float2 pair, const float* angles, int i, int half) {
  return make_float2(pair.x * angles[i] - pair.y * angles[half + i],
                     pair.y * angles[i] + pair.x * angles[half + i]);
}

// Stores a pair of one head's key and value, at a place in a page.
__device__ __forceinline__ void store_pair(const float* key, const float* value, int dim, ConstMatrix angles,
                                           std::int64_t head, std::int64_t offset, int i, std::byte* blocks) {
  const int half = dim / 2;
  const std::int64_t token = offset % kBlockTokens;
  std::byte* block = block_of(blocks, head, offset, dim);
  const float2 rotated = rotate(make_float2(key[i], key[half + i]), angles.row(offset), i, half);
  auto* stored_keys = reinterpret_cast<__half*>(block);
  stored_keys[i * kBlockTokens + token] = __float2half_rn(rotated.x);
  stored_keys[(half + i) * kBlockTokens + token] = __float2half_rn(rotated.y);
  __half* stored_value = reinterpret_cast<__half*>(block + values_offset(dim)) + token * dim;
  stored_value[i] = __float2half_rn(value[i]);
  stored_value[half + i] = __float2half_rn(value[half + i]);
}

// Queries as a kernel takes them.
struct QueryRows {
  explicit QueryRows(const Queries& queries)
      : rows(queries.rows),
        rope(queries.rope),
        first_position(queries.first_position),
        step(queries.step),
        fold(queries.fold.value_or(kNoFold)),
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

// One that lies after every query, so that none of its keys is visible.
constexpr BlockRef no_block() { return {nullptr, std::int64_t{1} << 48, 0}; }

// Blocks as a kernel takes them: from the host's lists, or else from block tables.
struct BlockSource {
  explicit BlockSource(BlockLists blocks) : lists(blocks), count(blocks.cols), type(blocks.type) {}
  explicit BlockSource(const PagedBlocks& blocks)
      : paged(blocks), count(blocks.run.count), type(blocks.type) {}

  // Some entries, where the next kernel can read them.
  BlockSource sent(Queue& queue, std::int64_t first, std::int64_t entries) const {
    BlockSource part = *this;
    part.count = entries;
    part.paged.run = paged.run.slice(first, entries);
    if (lists.data == nullptr) return part;
    const std::span<BlockRef> list = queue.list<BlockRef>(lists.rows * entries);
    for (std::int64_t head = 0; head < lists.rows; ++head)
      std::copy_n(lists.row(head) + first, entries, list.begin() + head * entries);
    part.lists = {list.data(), lists.rows, entries};
    return part;
  }

  __device__ BlockRef at(std::int64_t kv_head, std::int64_t entry) const {
    if (entry >= count) return no_block();
    if (lists.data != nullptr) return lists.row(kv_head)[entry];
    return paged.at(kv_head, entry);
  }

  MatrixView<const BlockRef> lists;
  PagedBlocks paged;
  std::int64_t count;
  DType type;
};

}  // namespace longreach::kernels::cuda
