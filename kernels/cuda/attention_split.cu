#include "kernels/cuda/device.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/head.cuh"

// Attention of a few rows, in float32. Blocks are read where they lie, and the card is filled by splitting
// the list into tiles, whose results are then merged in order.
namespace longreach::kernels::cuda {
namespace {

// The query heads of a group that share one reading of a tile. One warp takes the softmax of each.
constexpr int kHeads = kWarps;
constexpr int kTileTokens = kTileBlocks * kBlockTokens;

// One number for each of those heads, in two loads.
struct __align__(16) PerHead {
  float of[kHeads];
};

struct TileShared {
  PerHead queries[kMaxHeadDim];
  PerHead weights[kTileTokens];  // Logits at first.
  PerHead sums[2 * kThreads];    // [slice of the tokens][channel]
  const std::byte* values[kTileBlocks];
  int visible[kTileBlocks];
};

__device__ __forceinline__ void accumulate(PerHead& sums, const PerHead factors, float x) {
#pragma unroll
  for (int h = 0; h < kHeads; ++h) sums.of[h] = fmaf(factors.of[h], x, sums.of[h]);
}

// A thread for each key. One that the row does not see gets minus infinity.
template <DType Type>
__device__ __forceinline__ void find_logits(const QueryRows& queries, int row, const BlockRef& block,
                                            int visible, TileShared& tile) {
  const bool seen =
      lane() < visible && queries.sees(queries.position(row) - block.index * kBlockTokens - lane());
  PerHead logits;
#pragma unroll
  for (int h = 0; h < kHeads; ++h) logits.of[h] = seen ? block.boost : -INFINITY;
  if (seen) {
    const TurnedKeys<Type> keys(queries, block, queries.position(row) / kPageTokens);
    const int half = queries.dim / 2;
#pragma unroll 8
    for (int i = 0; i < half; ++i) {
      const float2 key = keys.pair(lane(), i);
      accumulate(logits, tile.queries[i], key.x);
      accumulate(logits, tile.queries[half + i], key.y);
    }
  }
  tile.weights[thread()] = logits;
}

// Turns the logits of a warp's head into weights, and returns their peak and their total.
__device__ __forceinline__ float2 weigh(TileShared& tile) {
  float logits[kTileBlocks];
  float peak = -FLT_MAX;
#pragma unroll
  for (int b = 0; b < kWarps; ++b) {
    logits[b] = tile.weights[b * kLanes + lane()].of[warp()];
    peak = fmaxf(peak, logits[b]);
  }
  peak = over_warp(peak, Max());
  float total = 0;
#pragma unroll
  for (int b = 0; b < kWarps; ++b)
    total += tile.weights[b * kLanes + lane()].of[warp()] = __expf(logits[b] - peak);
  return make_float2(peak, over_warp(total, Sum()));
}

// A thread for each two neighbouring channels and each slice of the tokens. Returns the number of slices.
template <DType Type>
__device__ __forceinline__ int sum_values(int dim, TileShared& tile) {
  const int words = dim / 2;
  const int slices = kThreads / words;
  const int slice = thread() / words;
  const int word = thread() % words;
  if (slice >= slices) return slices;
  PerHead low{};
  PerHead high{};
  for (int b = 0; b < kWarps; ++b) {
    const std::byte* values = tile.values[b];
    const auto use = [&](int token, float2 value) {
      const PerHead weights = tile.weights[b * kLanes + token];
      accumulate(low, weights, value.x);
      accumulate(high, weights, value.y);
    };
    if constexpr (is_quantized(Type)) {
      const CodeLayout layout = value_codes(Type, dim);
      in_batches<2>(
          slice, tile.visible[b], slices,
          [&](int token) {
            return make_float2(element(values, layout, token, 2 * word),
                               element(values, layout, token, 2 * word + 1));
          },
          use);
    } else {
      in_batches<8>(
          slice, tile.visible[b], slices,
          [&](int token) { return reinterpret_cast<const unsigned*>(values)[token * words + word]; },
          [&](int token, unsigned bits) { use(token, from_halves(bits)); });
    }
  }
  tile.sums[slice * dim + 2 * word] = low;
  tile.sums[slice * dim + 2 * word + 1] = high;
  return slices;
}

// The grid is [tile][KV head][row and part of the group]. A T4 has shared memory for two blocks at most,
// and without that bound CUDA 12 spills registers to make room for four.
template <DType Type>
__global__ void __launch_bounds__(kThreads, 2)
    attend_tile(QueryRows queries, const BlockRef* lists, int entries, TileResults results) {
  auto& tile = shared<TileShared>();
  const int kv_head = static_cast<int>(blockIdx.y);
  const int row = static_cast<int>(blockIdx.z) % queries.count;
  const int first_head = static_cast<int>(blockIdx.z) / queries.count * kHeads;
  const int heads = queries.group - first_head < kHeads ? queries.group - first_head : kHeads;
  const int dim = queries.dim;
  const std::int64_t position = queries.position(row);

  const int entry = static_cast<int>(blockIdx.x) * kWarps + warp();
  const BlockRef block = entry < entries ? lists[kv_head * entries + entry] : BlockRef{};
  const int visible = entry < entries ? visible_keys(block, position) : 0;
  if (lane() == 0) {
    tile.values[warp()] = visible > 0 ? block.data + values_offset(dim, Type) : nullptr;
    tile.visible[warp()] = visible;
  }
  for (int i = lane(); i < dim / 2; i += kLanes) {
    const int head = kv_head * queries.group + first_head + warp();
    const float2 pair =
        warp() < heads ? queries.pair(row, head, position / kPageTokens, i) : make_float2(0, 0);
    tile.queries[i].of[warp()] = pair.x;
    tile.queries[dim / 2 + i].of[warp()] = pair.y;
  }
  __syncthreads();

  find_logits<Type>(queries, row, block, visible, tile);
  __syncthreads();

  const std::int64_t first =
      ((grid_row() * gridDim.y + kv_head) * queries.count + row) * queries.group + first_head;
  if (warp() < heads) {
    const float2 softmax = weigh(tile);
    if (lane() == 0) {
      results.peak[first + warp()] = softmax.x;
      results.total[first + warp()] = softmax.y;
    }
  }
  __syncthreads();

  const int slices = sum_values<Type>(dim, tile);
  __syncthreads();

  for (int i = thread(); i < heads * dim; i += kThreads) {
    float sum = 0;
    for (int slice = 0; slice < slices; ++slice) sum += tile.sums[slice * dim + i % dim].of[i / dim];
    results.values[first * dim + i] = sum;
  }
}

}  // namespace

void CudaDevice::attend_split(const Queries& queries, BlockLists blocks, const PartialAttention& state) {
  const HeadShape& heads = queries.heads;
  const std::int64_t listable = Queue::kListBytes / std::int64_t{sizeof(BlockRef)} / heads.kv_heads;
  const std::int64_t step = std::min(kSplitBlocks, listable / kTileBlocks * kTileBlocks);
  const auto kernel = blocks.type == DType::kInt8   ? attend_tile<DType::kInt8>
                      : blocks.type == DType::kInt4 ? attend_tile<DType::kInt4>
                                                    : attend_tile<DType::kF16>;
  for (std::int64_t first = 0; first < blocks.cols; first += step) {
    const BlockLists span = blocks.slice(first, std::min(step, blocks.cols - first));
    const std::int64_t tiles = ceil_div(span.cols, kTileBlocks);
    const auto results = scratch_as<TileResults>(tiles, queries.rows.rows, heads);
    launch<TileShared>(compute_, {tiles, heads.kv_heads, queries.rows.rows * ceil_div(heads.group(), kHeads)},
                       kernel, QueryRows(queries), send_lists(compute_, span), static_cast<int>(span.cols),
                       results);
    merge(results, tiles, heads, state);
  }
}

}  // namespace longreach::kernels::cuda
