#pragma once

#include <cstddef>
#include <cstdint>

namespace longreach::kernels {

inline constexpr std::int64_t kBlockTokens = 32;
inline constexpr std::int64_t kPageTokens = 256;
inline constexpr std::int64_t kPageBlocks = kPageTokens / kBlockTokens;

// A block holds the keys and values of 32 tokens of one KV head, in float16. Keys come first, as
// [channel][token], so that one vector holds one channel of many keys; values follow as [token][channel].
// One layer of a page is its blocks as [KV head][block].
constexpr std::int64_t block_bytes(std::int64_t head_dim) { return 2 * kBlockTokens * head_dim * 2; }

// The sketch of one KV head of one page: the mean key in float32, a float16 scale for each token, then two
// bits for each channel of each key. One layer of a page is its sketches as [KV head].
constexpr std::int64_t sketch_bytes(std::int64_t head_dim) {
  return head_dim * 4 + kPageTokens * 2 + kPageTokens * head_dim / 4;
}

// A resident block, and its index among the blocks of its context.
struct BlockRef {
  const std::byte* data = nullptr;
  std::int64_t index = 0;
};

}  // namespace longreach::kernels
