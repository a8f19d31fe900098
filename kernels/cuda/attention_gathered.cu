#include "kernels/cuda/device.h"
#include "kernels/cuda/gather.cuh"

// Attention of many rows without mma. A span of the list is gathered, and cuBLAS makes both products, in
// float16 with float32 sums. Logits stay in float32, since those of some models pass the range of float16.
namespace longreach::kernels::cuda {
namespace {

// The grid is [eight queries][KV head], with a warp for each query and a lane for each key of a block.
__global__ void __launch_bounds__(kThreads) weigh(QueryRows queries, int entries, GatherScratch room) {
  const int query = static_cast<int>(blockIdx.x) * kWarps + warp();
  if (query >= queries.count * queries.group) return;
  const std::int64_t index = std::int64_t{blockIdx.y} * queries.count * queries.group + query;
  const std::int64_t* starts = room.starts + blockIdx.y * entries;
  const float* boosts = room.boosts + blockIdx.y * entries;
  const std::int64_t last_start = queries.position(query / queries.group) - lane();
  const float* logits = room.logits + index * entries * kLanes + lane();
  const auto for_logits = [&](const auto& use) {
    in_batches<8>(
        0, entries, 1, [&](int entry) { return logits[entry * kLanes] + boosts[entry]; },
        [&](int entry, float logit) {
          use(entry, queries.sees(last_start - starts[entry]) ? logit : -INFINITY);
        });
  };

  float peak = -FLT_MAX;
  for_logits([&](int /*entry*/, float logit) { peak = fmaxf(peak, logit); });
  peak = over_warp(peak, Max());
  float total = 0;
  __half* weights = reinterpret_cast<__half*>(room.weights) + index * entries * kLanes + lane();
  for_logits([&](int entry, float logit) {
    const __half weight = __float2half_rn(__expf(logit - peak));
    weights[entry * kLanes] = weight;
    total += __half2float(weight);  // As rounded, so that the weights that are used sum to one.
  });
  total = over_warp(total, Sum());
  if (lane() > 0) return;
  room.result.peak[index] = peak;
  room.result.total[index] = total;
}

// The grid is [entry][KV head], with a thread for each of some queries.
__global__ void __launch_bounds__(kThreads)
    sum_heat(QueryRows queries, GatherScratch room, PartialAttention state, Matrix heat) {
  const int count = queries.count * queries.group;
  const std::int64_t kv_head = blockIdx.y;
  const std::int64_t start = room.starts[kv_head * gridDim.x + blockIdx.x];
  float sum = 0;
  for (int query = thread(); query < count; query += threads()) {
    const int row = query / queries.group;
    const std::int64_t head = kv_head * queries.group + query % queries.group;
    const float* logits = room.logits + ((kv_head * count + query) * gridDim.x + blockIdx.x) * kLanes;
    const float peak = state.peak.row(row)[head];
    const std::int64_t last = queries.position(row) - start;
    float share = 0;
    for (int token = 0; token < kLanes; ++token) {
      if (queries.sees(last - token)) share += __expf(logits[token] - peak);
    }
    share /= state.total.row(row)[head];
    // The state of a few rows comes from unrounded queries, so a huge logit may here lie well above its peak.
    if (share > 1) share = 1;
    sum += share * share;
  }
  sum = over_block(sum, Sum(), shared<WarpResults<float>>());
  if (thread() == 0) heat.row(kv_head)[blockIdx.x] = sum;
}

// Calls visit(first entry, entries) for each span of `blocks`, with its logits and values in `room`.
template <class Visit>
void for_each_span(Queue& queue, Blas& blas, const Queries& queries, const BlockSource& blocks,
                   const GatherScratch& room, const Visit& visit) {
  const HeadShape& heads = queries.heads;
  place_queries(queue, queries, room);
  for (std::int64_t first = 0; first < blocks.count; first += GatherScratch::kBlocks) {
    const std::int64_t entries = std::min(GatherScratch::kBlocks, blocks.count - first);
    gather_blocks(queue, queries, blocks.sent(queue, first, entries), entries, room);
    blas.multiply({heads.kv_heads, queries.rows.rows * heads.group(), heads.dim, entries * kBlockTokens},
                  room.queries, room.keys, room.logits);
    visit(first, entries);
  }
}

}  // namespace

void CudaDevice::attend_gathered(const Queries& queries, const BlockSource& blocks,
                                 const PartialAttention& state) {
  const HeadShape& heads = queries.heads;
  const std::int64_t count = queries.rows.rows * heads.group();
  const auto room = scratch_as<GatherScratch>(queries.rows.rows, heads);
  for_each_span(compute_, blas_, queries, blocks, room, [&](std::int64_t /*first*/, std::int64_t entries) {
    launch(compute_, {ceil_div(count, kWarps), heads.kv_heads}, weigh, QueryRows(queries),
           static_cast<int>(entries), room);
    blas_.multiply({heads.kv_heads, count, entries * kBlockTokens, heads.dim}, room.weights, room.values,
                   room.result.values);
    merge(room.result, 1, heads, state);
  });
}

void CudaDevice::measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                              Matrix heat) {
  const auto room = scratch_as<GatherScratch>(queries.rows.rows, queries.heads);
  const int block_threads = threads_for(queries.rows.rows * queries.heads.group());
  for_each_span(
      compute_, blas_, queries, BlockSource(blocks), room, [&](std::int64_t first, std::int64_t entries) {
        launch<WarpResults<float>>(compute_, {.x = entries, .y = blocks.rows, .threads = block_threads},
                                   sum_heat, QueryRows(queries), room, state,
                                   heat.slice_cols(first, entries));
      });
}

}  // namespace longreach::kernels::cuda
