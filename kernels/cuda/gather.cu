#include "kernels/cuda/gather.cuh"

namespace longreach::kernels::cuda {
namespace {

__device__ __forceinline__ __half* halves(Half* bits) { return reinterpret_cast<__half*>(bits); }

// All rows are placed for the page of the first.
__device__ __forceinline__ std::int64_t base_page(const QueryRows& queries) {
  return queries.first_position / kPageTokens;
}

// Where pair i goes. The pairs past the head's own are its padding.
__device__ __forceinline__ int low_channel(int i, int half) { return i < half ? i : 2 * i; }
__device__ __forceinline__ int high_channel(int i, int half) { return i < half ? half + i : 2 * i + 1; }

// A block for each row and query head, and a thread for each pair.
__global__ void __launch_bounds__(kThreads) place(QueryRows queries, GatherScratch room) {
  const int half = queries.dim / 2;
  if (thread() >= room.dim / 2) return;
  const int head = static_cast<int>(blockIdx.y);
  const float2 pair = thread() < half
                          ? queries.pair(static_cast<int>(blockIdx.x), head, base_page(queries), thread())
                          : make_float2(0, 0);
  const std::int64_t index =
      (head / queries.group * queries.count + grid_row()) * queries.group + head % queries.group;
  __half* out = halves(room.queries) + index * room.dim;
  out[low_channel(thread(), half)] = __float2half_rn(pair.x);
  out[high_channel(thread(), half)] = __float2half_rn(pair.y);
}

// The grid is [entry][KV head]. Tokens that no row sees become zeros, as even a weight of 0 would keep a NaN.
template <DType Type>
__global__ void __launch_bounds__(kThreads)
    gather(QueryRows queries, BlockSource blocks, GatherScratch room) {
  const std::int64_t tokens = gridDim.x * kBlockTokens;
  const std::int64_t index = std::int64_t{blockIdx.y} * gridDim.x + blockIdx.x;
  const BlockRef block = blocks.at(blockIdx.y, blockIdx.x);
  const int visible = visible_keys(block, queries.position(queries.count - 1));
  const int dim = queries.dim;
  if (thread() == 0) {
    room.starts[index] = block.index * kBlockTokens;
    room.boosts[index] = block.boost;
  }

  const TurnedKeys<Type> keys(queries, visible > 0 ? block : BlockRef{},
                              visible > 0 ? base_page(queries) : 0);
  __half* keys_out = halves(room.keys) + blockIdx.y * tokens * room.dim + blockIdx.x * kBlockTokens + lane();
#pragma unroll 4
  for (int i = warp(); i < room.dim / 2; i += kWarps) {
    const float2 pair = lane() < visible && i < dim / 2 ? keys.pair(lane(), i) : make_float2(0, 0);
    keys_out[low_channel(i, dim / 2) * tokens] = __float2half_rn(pair.x);
    keys_out[high_channel(i, dim / 2) * tokens] = __float2half_rn(pair.y);
  }

  const std::byte* values = visible > 0 ? block.data + values_offset(dim, Type) : nullptr;
  __half* values_out = halves(room.values) + index * kBlockTokens * room.dim;
  constexpr int kStep = is_quantized(Type) ? 1 : 8;
  for (int i = thread() * kStep; i < kLanes * room.dim; i += kThreads * kStep) {
    const int token = i / room.dim;
    const int channel = i % room.dim;
    const bool is_real = token < visible && channel < dim;
    if constexpr (is_quantized(Type)) {
      const float value = is_real ? element(values, value_codes(Type, dim), token, channel) : 0;
      // The top code may lie a little past the largest float16.
      values_out[i] = __float2half_rn(fmaxf(-65504, fminf(value, 65504)));
    } else {
      reinterpret_cast<uint4*>(values_out)[i / kStep] =
          is_real ? reinterpret_cast<const uint4*>(values)[(token * dim + channel) / kStep] : uint4{};
    }
  }
}

}  // namespace

void place_queries(const Queue& queue, const Queries& queries, const GatherScratch& room) {
  launch(queue,
         {.x = queries.rows.rows, .y = queries.heads.query_heads, .threads = threads_for(room.dim / 2)},
         place, QueryRows(queries), room);
}

void gather_blocks(const Queue& queue, const Queries& queries, const BlockSource& blocks,
                   std::int64_t entries, const GatherScratch& room) {
  const auto kernel = blocks.type == DType::kInt8   ? gather<DType::kInt8>
                      : blocks.type == DType::kInt4 ? gather<DType::kInt4>
                                                    : gather<DType::kF16>;
  launch(queue, {entries, queries.heads.kv_heads}, kernel, QueryRows(queries), blocks, room);
}

}  // namespace longreach::kernels::cuda
