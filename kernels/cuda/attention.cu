#include "kernels/cuda/device.h"
#include "kernels/cuda/tile.cuh"

// The state of attention. The ways to attend have a file each.
namespace longreach::kernels::cuda {
namespace {

__global__ void __launch_bounds__(kThreads) clear(PartialAttention state, const float* sink_logits) {
  if (grid_col() < state.values.cols) state.values.row(grid_row())[grid_col()] = 0;
  if (grid_col() >= state.peak.cols) return;
  state.peak.row(grid_row())[grid_col()] = sink_logits != nullptr ? sink_logits[grid_col()] : -FLT_MAX;
  state.total.row(grid_row())[grid_col()] = sink_logits != nullptr ? 1 : 0;
}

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

  for (int c = thread(); c < dim; c += threads()) {
    float& state_value = state.values.row(grid_row())[head * dim + c];
    const Merged merged = merge_results({shared<Merged>().peak, shared<Merged>().total, state_value}, results,
                                        (head / group * rows + grid_row()) * group + head % group,
                                        rows * gridDim.y, tiles, dim, c);
    state_value = merged.value;
    if (c > 0) continue;
    state_peak = merged.peak;
    state_total = merged.total;
  }
}

__global__ void __launch_bounds__(kThreads) divide(PartialAttention state, int dim, Matrix out) {
  if (grid_col() >= out.cols) return;
  out.row(grid_row())[grid_col()] =
      state.values.row(grid_row())[grid_col()] / state.total.row(grid_row())[grid_col() / dim];
}

__global__ void __launch_bounds__(kThreads) take_logs(PartialAttention state, Matrix out) {
  if (grid_col() >= out.cols) return;
  out.row(grid_row())[grid_col()] =
      log_total(state.peak.row(grid_row())[grid_col()], state.total.row(grid_row())[grid_col()]);
}

}  // namespace

void CudaDevice::reset(const PartialAttention& state, const float* sink_logits) {
  launch(compute_, over_elements(state.values.rows, state.values.cols), clear, state, sink_logits);
}

void CudaDevice::attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) {
  attend_to(queries, BlockSource(blocks), state);
}

void CudaDevice::attend(const Queries& queries, const PagedBlocks& blocks, const PartialAttention& state) {
  attend_to(queries, BlockSource(blocks), state);
}

void CudaDevice::attend_to(const Queries& queries, const BlockSource& blocks, const PartialAttention& state) {
  if (queries.rows.rows <= kFewRows) return attend_split(queries, blocks, state);
  if (has_mma() && queries.heads.dim <= kMostFusedDim) return attend_fused(queries, blocks, state);
  attend_gathered(queries, blocks, state);
}

void CudaDevice::merge(const TileResults& results, std::int64_t tiles, const HeadShape& heads,
                       const PartialAttention& state) {
  launch<Merged>(compute_,
                 {.x = state.values.rows, .y = heads.query_heads, .threads = threads_for(heads.dim)},
                 merge_tiles, results, static_cast<int>(tiles), static_cast<int>(heads.group()),
                 static_cast<int>(heads.dim), state);
}

void CudaDevice::log_totals(const PartialAttention& state, Matrix out) {
  launch(compute_, over_elements(out.rows, out.cols), take_logs, state, out);
}

void CudaDevice::normalize(const PartialAttention& state, Matrix out) {
  launch(compute_, over_elements(out.rows, out.cols), divide, state,
         static_cast<int>(out.cols / state.total.cols), out);
}

}  // namespace longreach::kernels::cuda
