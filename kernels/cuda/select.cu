#include "kernels/cuda/device.h"
#include "kernels/cuda/select.cuh"

namespace longreach::kernels::cuda {
namespace {

// A block for each row.
__global__ void __launch_bounds__(kThreads) softmax_rows(Matrix scores, Sampling sampling) {
  softmax_row(scores.row(grid_row()), scores.cols, sampling.log_near_of(grid_row()), shared<SoftmaxShared>());
}

// Makes each KV head's first row its priorities. The grid is [columns][KV head], since only x is long enough.
__global__ void __launch_bounds__(kThreads) find_priorities(Matrix scores, int rows, Sampling sampling) {
  const std::int64_t column = std::int64_t{blockIdx.x} * threads() + thread();
  if (column >= scores.cols) return;
  float* first = scores.row(std::int64_t{blockIdx.y} * rows);
  first[column] = priority_of({first, rows, scores.cols, scores.stride}, column, sampling, blockIdx.y);
}

// A block for each KV head.
__global__ void __launch_bounds__(kThreads)
    choose_blocks(ConstMatrix sums, Sampling sampling, MatrixView<SelectedBlock> chosen) {
  choose_highest(sums.row(grid_row()), static_cast<int>(sums.cols), sampling, grid_row(),
                 chosen.row(grid_row()), static_cast<int>(chosen.cols), shared<ChooseShared>());
}

// A thread for each row and group.
__global__ void __launch_bounds__(kThreads) find_best(ConstMatrix logits, MatrixView<BestOfGroup> best) {
  const float* row = logits.row(grid_row());
  BestOfGroup own;
  in_batches<16>(
      grid_col(), static_cast<int>(logits.cols), kLogitGroups, [&](int token) { return row[token]; },
      [&](int token, float logit) { own.add(token, logit); });
  best.row(grid_row())[grid_col()] = own;
}

}  // namespace

void CudaDevice::select_blocks(Matrix scores, const Sampling& sampling, MatrixView<SelectedBlock> chosen) {
  if (chosen.cols == 0) return;
  const int block_threads = threads_for(scores.cols);
  const std::int64_t rows = scores.rows / chosen.rows;
  launch<SoftmaxShared>(compute_, {.x = scores.rows, .threads = block_threads}, softmax_rows, scores,
                        sampling);
  launch(compute_, {.x = ceil_div(scores.cols, block_threads), .y = chosen.rows, .threads = block_threads},
         find_priorities, scores, static_cast<int>(rows), sampling);
  const ConstMatrix sums{scores.data, chosen.rows, scores.cols, scores.stride * rows};
  launch<ChooseShared>(compute_, {.x = chosen.rows}, choose_blocks, sums, sampling, chosen);
}

void CudaDevice::find_likeliest(ConstMatrix logits, MatrixView<BestOfGroup> best) {
  static_assert(kLogitGroups % kThreads == 0);
  launch(compute_, over_elements(logits.rows, kLogitGroups), find_best, logits, best);
}

}  // namespace longreach::kernels::cuda
