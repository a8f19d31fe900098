#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/head.cuh"
#include "kernels/cuda/ptx.cuh"

// One row's attention to a tile of eight blocks, in float32, and the merging of such results. Blocks are read
// where they lie.
namespace longreach::kernels::cuda {

// The query heads of a group that share one reading of a tile. One warp takes the softmax of each.
constexpr int kTileHeads = kWarps;
constexpr int kTileTokens = kTileBlocks * kBlockTokens;

// One number for each of those heads, in two loads.
struct __align__(16) PerHead {
  float of[kTileHeads];
};

struct TileShared {
  static_assert(kMaxHeadDim <= 2 * kThreads);
  union {
    PerHead queries[kMaxHeadDim];
    PerHead sums[2 * kThreads];  // [slice of the tokens][channel]
  };
  PerHead weights[kTileTokens];  // Logits at first.
  const std::byte* values[kTileBlocks];
  int visible[kTileBlocks];
};

__device__ __forceinline__ void accumulate(PerHead& sums, const PerHead factors, float x) {
#pragma unroll
  for (int h = 0; h < kTileHeads; ++h) sums.of[h] = fmaf(factors.of[h], x, sums.of[h]);
}

// A thread for each key. One that the row does not see gets minus infinity.
template <DType Type>
__device__ __forceinline__ void find_logits(const QueryRows& queries, int row, const BlockRef& block,
                                            int visible, TileShared& tile) {
  const bool seen =
      lane() < visible && queries.sees(queries.position(row) - block.index * kBlockTokens - lane());
  PerHead logits;
#pragma unroll
  for (int h = 0; h < kTileHeads; ++h) logits.of[h] = seen ? block.boost : -INFINITY;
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

// Warp w takes `block`, which is the tile's w-th. The results are those from `first` on, for the group's
// query heads from `first_head` on. Keys that this block of threads has stored before the call are seen.
template <DType Type>
__device__ __forceinline__ void attend_tile(const QueryRows& queries, int row, int kv_head, int first_head,
                                            const BlockRef& block, const TileResults& results,
                                            std::int64_t first, TileShared& tile) {
  const int heads = queries.group - first_head < kTileHeads ? queries.group - first_head : kTileHeads;
  const int dim = queries.dim;
  const std::int64_t position = queries.position(row);
  const int visible = visible_keys(block, position);
  // The loops below keep few loads in flight, so they should find their bytes in the cache.
  constexpr int kLineBytes = 128;
  for (int at = lane() * kLineBytes; visible > 0 && at < block_bytes(dim, Type); at += kLanes * kLineBytes)
    ptx::prefetch(block.data + at);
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

// One channel of one query head's attention.
struct Merged {
  float peak = -FLT_MAX;
  float total = 0;
  float value = 0;
};

// Adds the results at `index`, and then at every `step`.
__device__ __forceinline__ Merged merge_results(Merged merged, const TileResults& results, std::int64_t index,
                                                std::int64_t step, int tiles, int dim, int channel) {
  const auto load = [&](int tile) {
    const std::int64_t at = index + tile * step;
    return Merged{results.peak[at], results.total[at], results.values[at * dim + channel]};
  };
  in_batches<8>(0, tiles, 1, load, [&](int /*tile*/, const Merged& more) {
    const float peak = fmaxf(merged.peak, more.peak);
    const float decay = __expf(merged.peak - peak);
    const float weight = __expf(more.peak - peak);
    merged = {peak, merged.total * decay + more.total * weight, merged.value * decay + more.value * weight};
  });
  return merged;
}

__device__ __forceinline__ float log_total(float peak, float total) { return peak + logf(total); }

}  // namespace longreach::kernels::cuda
