#include "kernels/cuda/device.h"
#include "kernels/cuda/head.cuh"

// Storing keys and values, and the state of attention. The two ways to attend have a file each.
namespace longreach::kernels::cuda {
namespace {

// A block for each row and KV head, and a thread for each pair.
__global__ void __launch_bounds__(kThreads)
    store_rows(ConstMatrix keys, ConstMatrix values, int dim, ConstMatrix turns, std::int64_t offset,
               std::byte* blocks) {
  const int half = dim / 2;
  const int i = thread();
  if (i >= half) return;
  const std::int64_t head = blockIdx.y;
  const std::int64_t token = (offset + grid_row()) % kBlockTokens;
  std::byte* block = block_of(blocks, head, offset + grid_row(), dim);

  const float* key = keys.row(grid_row()) + head * dim;
  const float2 turned = rotate(make_float2(key[i], key[half + i]), turns.row(offset + grid_row()), i, half);
  auto* stored_keys = reinterpret_cast<__half*>(block);
  stored_keys[i * kBlockTokens + token] = __float2half_rn(turned.x);
  stored_keys[(half + i) * kBlockTokens + token] = __float2half_rn(turned.y);

  const float* value = values.row(grid_row()) + head * dim;
  __half* stored_value = reinterpret_cast<__half*>(values_of(block, dim)) + token * dim;
  stored_value[i] = __float2half_rn(value[i]);
  stored_value[half + i] = __float2half_rn(value[half + i]);
}

__global__ void __launch_bounds__(kThreads) clear(PartialAttention state) {
  if (grid_col() < state.values.cols) state.values.row(grid_row())[grid_col()] = 0;
  if (grid_col() >= state.peak.cols) return;
  state.peak.row(grid_row())[grid_col()] = -FLT_MAX;
  state.total.row(grid_row())[grid_col()] = 0;
}

struct Merged {
  float peak;
  float total;
};

// A block for each row and query head, and a thread for each channel.
__global__ void __launch_bounds__(kThreads)
    merge_tiles(TileResults results, int tiles, int group, int dim, PartialAttention state) {
  const std::int64_t rows = gridDim.x;
  const int head = static_cast<int>(blockIdx.y);
  float& state_peak = state.peak.row(grid_row())[head];
  float& state_total = state.total.row(grid_row())[head];
  // The first thread alone touches these two, since it writes them while others may only be starting.
  if (thread() == 0) shared<Merged>() = {state_peak, state_total};
  __syncthreads();
  if (thread() >= dim) return;

  Merged merged = shared<Merged>();
  float& state_value = state.values.row(grid_row())[head * dim + thread()];
  float value = state_value;
  std::int64_t index = (head / group * rows + grid_row()) * group + head % group;
#pragma unroll 4
  for (int tile = 0; tile < tiles; ++tile, index += rows * gridDim.y) {
    const float peak = fmaxf(merged.peak, results.peak[index]);
    const float decay = __expf(merged.peak - peak);
    const float weight = __expf(results.peak[index] - peak);
    value = value * decay + results.values[index * dim + thread()] * weight;
    merged = {peak, merged.total * decay + results.total[index] * weight};
  }
  state_value = value;
  if (thread() > 0) return;
  state_peak = merged.peak;
  state_total = merged.total;
}

__global__ void __launch_bounds__(kThreads) divide(PartialAttention state, int dim, Matrix out) {
  if (grid_col() >= out.cols) return;
  out.row(grid_row())[grid_col()] =
      state.values.row(grid_row())[grid_col()] / state.total.row(grid_row())[grid_col() / dim];
}

}  // namespace

void CudaDevice::store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                          std::int64_t offset, std::byte* blocks) {
  launch(compute_, {.x = keys.rows, .y = heads.kv_heads, .threads = threads_for(heads.dim / 2)}, store_rows,
         keys, values, static_cast<int>(heads.dim), rope.by_token, offset, blocks);
}

void CudaDevice::reset(const PartialAttention& state) {
  launch(compute_, over_elements(state.values.rows, state.values.cols), clear, state);
}

void CudaDevice::attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) {
  if (queries.rows.rows <= kFewRows) return attend_split(queries, blocks, state);
  attend_gathered(queries, blocks, state);
}

void CudaDevice::merge(const TileResults& results, std::int64_t tiles, const HeadShape& heads,
                       const PartialAttention& state) {
  static_assert(kMaxHeadDim <= kThreads);
  launch<Merged>(compute_,
                 {.x = state.values.rows, .y = heads.query_heads, .threads = threads_for(heads.dim)},
                 merge_tiles, results, static_cast<int>(tiles), static_cast<int>(heads.group()),
                 static_cast<int>(heads.dim), state);
}

void CudaDevice::normalize(const PartialAttention& state, Matrix out) {
  launch(compute_, over_elements(out.rows, out.cols), divide, state,
         static_cast<int>(out.cols / state.total.cols), out);
}

}  // namespace longreach::kernels::cuda
