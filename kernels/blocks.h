#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/tensor.h"

namespace longreach::kernels {

inline constexpr std::int64_t kBlockTokens = 32;
inline constexpr std::int64_t kPageTokens = 256;
inline constexpr std::int64_t kPageBlocks = kPageTokens / kBlockTokens;

// A block holds the keys and values of 32 tokens of one KV head. Keys come first, as a matrix of
// [channel][token], so that one vector holds one channel of many keys; values follow as [token][channel].
// One layer of a page is its blocks as [KV head][block]. A page is filled in float16, and may be quantised
// once it is full.

// Where the parts of a quantised matrix lie. An element is (base + code * step) * unit. Each row has its own
// base and step in 16 bits, which suits both keys, whose channels differ in size, and values, whose tokens
// do. The unit is one float32.
struct CodeLayout {
  // The largest element is this many units, so that the top code of any row stays within 16 bits.
  static constexpr float kLargest = 32400;

  DType type;
  std::int64_t rows;
  std::int64_t cols;

  constexpr int top_code() const { return (1 << bits_of(type)) - 1; }
  // Codes lie as [row / 2][column][2]. In int4, the upper halves of those bytes hold the next two rows.
  constexpr std::int64_t code_offset(std::int64_t row, std::int64_t col) const {
    return ((type == DType::kInt4 ? row / 4 : row / 2) * cols + col) * 2 + row % 2;
  }
  constexpr int code_shift(std::int64_t row) const { return type == DType::kInt4 && row % 4 >= 2 ? 4 : 0; }
  constexpr std::int64_t steps_offset() const { return rows * cols * bits_of(type) / 8; }
  constexpr std::int64_t bases_offset() const { return steps_offset() + 2 * rows; }
  constexpr std::int64_t unit_offset() const { return bases_offset() + 2 * rows; }
  // Zeros follow the unit, and keep the next matrix aligned.
  constexpr std::int64_t bytes() const { return unit_offset() + 32; }
};

constexpr CodeLayout key_codes(DType type, std::int64_t head_dim) { return {type, head_dim, kBlockTokens}; }
constexpr CodeLayout value_codes(DType type, std::int64_t head_dim) { return {type, kBlockTokens, head_dim}; }

// In a block.
constexpr std::int64_t values_offset(std::int64_t head_dim, DType type = DType::kF16) {
  return is_quantized(type) ? key_codes(type, head_dim).bytes() : kBlockTokens * head_dim * 2;
}

constexpr std::int64_t block_bytes(std::int64_t head_dim, DType type = DType::kF16) {
  return values_offset(head_dim, type) +
         (is_quantized(type) ? value_codes(type, head_dim).bytes() : kBlockTokens * head_dim * 2);
}

// The block that holds token `offset` of a page, within one layer of it.
template <class Byte>
constexpr Byte* block_of(Byte* layer, std::int64_t head, std::int64_t offset, std::int64_t head_dim,
                         DType type = DType::kF16) {
  return layer + (head * kPageBlocks + offset / kBlockTokens) * block_bytes(head_dim, type);
}

// The sketch of one KV head of one page: the mean key in float32, a float16 scale for each token, then two
// bits for each channel of each key. One layer of a page is its sketches as [KV head].
constexpr std::int64_t sketch_bytes(std::int64_t head_dim) {
  return head_dim * 4 + kPageTokens * 2 + kPageTokens * head_dim / 4;
}

// A resident block, and its index among the blocks of its context.
struct BlockRef {
  const std::byte* data = nullptr;
  std::int64_t index = 0;
  float boost = 0;  // Of a sampled block, the logarithm of how many blocks it stands for.
};

}  // namespace longreach::kernels
