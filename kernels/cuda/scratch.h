#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/arena.h"
#include "kernels/code_groups.h"
#include "kernels/weight_codes.h"

// How the GPU's operations cut their scratch memory. It needs no CUDA, so a plan can count with the same
// code. No size here depends on free memory, and none falls as an operand grows.
namespace longreach::kernels::cuda {

// Up to this many rows, the time goes into reading weights or keys, and the tensor cores cannot help.
inline constexpr std::int64_t kFewRows = 4;

// Up to this many, a product on mma reads weights as they are stored.
inline constexpr std::int64_t kMmaRows = 64;

// A product of one page's rows lies on the ridge between an H100's memory and its arithmetic.
inline constexpr std::int64_t kChunkPages = 4;

// Weights lie row by row. Rows are padded with zeros, so that each starts where the tensor cores can read it.
// Quantised ones are padded to whole groups, in int4 with the earlier of two inputs in the lower half of a
// byte. After their last row come a step and a zero in float16, as [output][group]. Grouped
// weights have each PackedGroup's words in their rows, and its halves after the last.
constexpr std::int64_t padded(std::int64_t count) { return round_up(count, 16); }
constexpr std::int64_t padded_inputs(const Weights& weights) {
  if (is_grouped(weights.type)) return weights.inputs;
  return is_quantized(weights.type) ? round_up(weights.inputs, kGroupInputs) : padded(weights.inputs);
}
constexpr std::int64_t row_bytes(const Weights& weights) {
  return padded_inputs(weights) * bits_of(weights.type) / 8;
}
constexpr std::int64_t row_grid_bytes(const Weights& weights) {
  if (is_grouped(weights.type))
    return weights.inputs / kCodeGroupInputs * CodeFormat(weights.type).halves() * 2;
  return is_quantized(weights.type) ? group_count(weights) * 4 : 0;
}

// Stored rows on their way from the host. One row of the widest model fits.
inline constexpr std::int64_t kPackBytes = 4 << 20;

// A product by cuBLAS, which takes a tile of the outputs at a time.
struct ProductScratch {
  // With 256 rows, this is two blocks of 128 x 128 for each multiprocessor of the largest cards.
  static constexpr std::int64_t kTileOutputs = 16384;
  static constexpr std::int64_t kExpandedBytes = 64 << 20;

  ProductScratch(std::int64_t rows, std::int64_t inputs, std::int64_t outputs, Arena& arena)
      : row_scales(arena.matrix(1, rows).data),
        in(arena.take(rows * round_up(inputs, kGroupInputs) * 4)),
        out(arena.matrix(rows, std::min(kTileOutputs, padded(outputs)))),
        expanded(arena.take(std::min(kExpandedBytes, out.cols * round_up(inputs, kGroupInputs) * 2))) {}

  float* row_scales;  // First, so that it stays in place from one product of the same rows to the next.
  std::byte* in;      // Padded and rotated as the weights are. In float16, each row is over its scale.
  Matrix out;
  std::byte* expanded;  // Weights of a type that cuBLAS is not given, in float16.
};

// The partial sums of a product on mma whose inputs are split among blocks.
struct SplitScratch {
  static constexpr std::int64_t kBlockOutputs = 128;
  static constexpr std::int64_t kChunkInputs = 256;  // A block takes two of these or more.
  static constexpr std::int64_t kMostBlocks = 2048;

  static constexpr std::int64_t most_blocks(std::int64_t inputs, std::int64_t outputs) {
    return std::min(kMostBlocks, ceil_div(outputs, kBlockOutputs) * ceil_div(inputs, 2 * kChunkInputs));
  }

  SplitScratch(std::int64_t blocks, std::int64_t rows, Arena& arena)
      : sums(arena.matrix(blocks * kBlockOutputs, round_up(rows, 8)).data),
        squares(arena.matrix(blocks, kMmaRows).data) {}

  float* sums;     // [block][eight rows][thread][4]
  float* squares;  // [block][row]: of the block's inputs
};

// Some neighbouring pairs of one expert, once they are sorted by their experts.
struct ExpertTile {
  std::int32_t expert = 0;
  std::int32_t first_row = 0;
  std::int32_t rows = 0;
};

struct ExpertScratch {
  ExpertScratch(std::int64_t pairs, std::int64_t hidden, std::int64_t inner, Arena& arena)
      : places(arena.matrix<std::int32_t>(1, pairs).data),
        tiles(arena.matrix<ExpertTile>(1, pairs).data),
        outer(arena.matrix(pairs, round_up(hidden, kGroupInputs))),
        gated(arena.matrix(pairs, round_up(inner, kGroupInputs))) {}

  std::int32_t* places;  // Of each pair, among the rows below.
  ExpertTile* tiles;     // Those past the last have no rows.
  Matrix outer;          // The inputs, and later the results.
  Matrix gated;
};

// Attention over each of some tiles of keys, as [tile][KV head][row][query head of the group].
struct TileResults {
  TileResults(std::int64_t tiles, std::int64_t rows, const HeadShape& heads, Arena& arena)
      : values(arena.matrix(tiles * rows, heads.query_width()).data),
        peak(arena.matrix(tiles * rows, heads.query_heads).data),
        total(arena.matrix(tiles * rows, heads.query_heads).data) {}

  float* values;  // With `dim` channels for each.
  float* peak;
  float* total;
};

// The blocks for each KV head that one launch of the split kernel attends.
inline constexpr std::int64_t kSplitBlocks = 256;

// Fused attention pads heads with zeros to one of three sizes. It does not take larger ones.
inline constexpr std::int64_t kMostFusedDim = 128;
constexpr HeadShape fused_heads(const HeadShape& heads) {
  const std::int64_t dim = heads.dim <= 32 ? 32 : heads.dim <= 64 ? 64 : std::max(heads.dim, kMostFusedDim);
  return {heads.query_heads, heads.kv_heads, dim};
}

// Attention of many rows, over a span of each KV head's blocks. All are [KV head] first; the queries of one
// are [row][query head of the group].
struct GatherScratch {
  // Enough keys that a product outlasts its launch, and few enough that its logits take 2 MiB a query head.
  static constexpr std::int64_t kBlocks = 64;
  static constexpr std::int64_t kTokens = kBlocks * kBlockTokens;

  GatherScratch(std::int64_t rows, const HeadShape& heads, Arena& arena)
      : dim(static_cast<int>(heads.dim)),
        queries(arena.matrix<Half>(rows, heads.query_width()).data),
        keys(arena.matrix<Half>(kTokens, heads.kv_width()).data),
        values(arena.matrix<Half>(kTokens, heads.kv_width()).data),
        starts(arena.matrix<std::int64_t>(heads.kv_heads, kBlocks).data),
        boosts(arena.matrix(heads.kv_heads, kBlocks).data),
        logits(arena.matrix(rows * heads.query_heads, kTokens).data),
        weights(arena.matrix<Half>(rows * heads.query_heads, kTokens).data),
        result(1, rows, heads, arena) {}

  int dim;
  Half* queries;         // [query][channel]
  Half* keys;            // [channel][token]
  Half* values;          // [token][channel]
  std::int64_t* starts;  // [entry]: the position of the block's first token
  float* boosts;         // [entry]
  float* logits;         // [query][token]. Only cuBLAS needs these three.
  Half* weights;         // [query][token]
  TileResults result;
};

// The bytes that Layout(arguments..., arena) takes.
template <class Layout, class... Arguments>
std::int64_t bytes_of(const Arguments&... arguments) {
  Arena counter;
  [[maybe_unused]] const Layout layout(arguments..., counter);
  return counter.used();
}

}  // namespace longreach::kernels::cuda
