#include "kernels/cuda/device.h"
#include "kernels/cuda/kernel.cuh"

namespace longreach::kernels::cuda {
namespace {

struct SoftmaxShared {
  WarpResults<float> peaks;
  WarpResults<float> totals;
};

// A block for each row.
__global__ void __launch_bounds__(kThreads) softmax_rows(Matrix scores, Sampling sampling) {
  auto& room = shared<SoftmaxShared>();
  float* row = scores.row(grid_row());
  const float outside = sampling.log_near_of(grid_row());
  float peak = fmaxf(outside, -FLT_MAX);
  for_columns(row, scores.cols, [&](int /*c*/, float score) { peak = fmaxf(peak, score); });
  peak = over_block(peak, Max(), room.peaks);
  float total = 0;
  for_columns(row, scores.cols, [&](int /*c*/, float score) { total += expf(score - peak); });
  total = over_block(total, Sum(), room.totals) + expf(outside - peak);
  for_columns(row, scores.cols, [&](int c, float score) { row[c] = expf(score - peak) / total; });
}

// Makes each KV head's first row its priorities. The grid is [columns][KV head], since only x is long enough.
__global__ void __launch_bounds__(kThreads) find_priorities(Matrix scores, int rows, Sampling sampling) {
  const std::int64_t column = std::int64_t{blockIdx.x} * threads() + thread();
  if (column >= scores.cols) return;
  const std::int64_t first = std::int64_t{blockIdx.y} * rows;
  float sum = 0;
#pragma unroll 8
  for (int row = 0; row < rows; ++row) sum += scores.row(first + row)[column];
  scores.row(first)[column] = sum / sampling.draw(blockIdx.y, column);
}

constexpr int kDigitBits = 8;
constexpr int kDigits = 32 / kDigitBits;
static_assert(1 << kDigitBits == kThreads, "a thread takes one value of a digit");

// The leading digits of the least sum that is chosen, and how many of the sums that start so are chosen.
struct Threshold {
  unsigned prefix;
  int wanted;
};

// How many of some sums lie above the threshold, how many on it, and the bits of the highest below it.
struct Tally {
  int above;
  int equal;
  unsigned below;
};

struct ChooseShared {
  int counts[kDigits][kThreads];
  Threshold thresholds[kDigits];
  Tally tallies[kThreads];
};

// Finds the threshold a digit at a time. Sums are never negative, so their bits order as they do.
__device__ __forceinline__ Threshold find_threshold(const float* sums, int columns, int wanted,
                                                    ChooseShared& room) {
  for (int digit = 0; digit < kDigits; ++digit) room.counts[digit][thread()] = 0;
  __syncthreads();
  Threshold threshold{0, wanted};
  for (int digit = 0; digit < kDigits; ++digit) {
    int* counts = room.counts[digit];
    for_columns(sums, columns, [&](int /*c*/, float sum) {
      const unsigned leading = __float_as_uint(sum) >> (kDigits - 1 - digit) * kDigitBits;
      if (leading >> kDigitBits == threshold.prefix) atomicAdd(&counts[leading % kThreads], 1);
    });
    __syncthreads();
    if (const int own = counts[thread()]; own > 0) {
      int above = 0;
      for (int value = thread() + 1; value < kThreads; ++value) above += counts[value];
      if (above < threshold.wanted && threshold.wanted <= above + own)
        room.thresholds[digit] = {threshold.prefix << kDigitBits | thread(), threshold.wanted - above};
    }
    __syncthreads();
    threshold = room.thresholds[digit];
  }
  return threshold;
}

// A block for each KV head. It gives the right number of distinct columns whatever the sums, NaN included.
__global__ void __launch_bounds__(kThreads)
    choose_highest(ConstMatrix sums, Sampling sampling, MatrixView<SelectedBlock> chosen) {
  auto& room = shared<ChooseShared>();
  const float* row = sums.row(grid_row());
  const int columns = static_cast<int>(sums.cols);
  const Threshold threshold = find_threshold(row, columns, static_cast<int>(chosen.cols), room);

  // Each thread takes a run of columns, and writes after those that the runs before it have chosen.
  const int run = (columns + kThreads - 1) / kThreads;
  const int begin = thread() * run;
  const int end = begin + run < columns ? begin + run : columns;
  Tally own{};
  for (int c = begin; c < end; ++c) {
    const unsigned bits = __float_as_uint(row[c]);
    own.above += bits > threshold.prefix ? 1 : 0;
    own.equal += bits == threshold.prefix ? 1 : 0;
    if (bits < threshold.prefix && bits > own.below) own.below = bits;
  }
  room.tallies[thread()] = own;
  __syncthreads();
  if (own.above + own.equal == 0) return;
  Tally before{};
  Tally all{};
  for (int other = 0; other < kThreads; ++other) {
    if (other == thread()) before = all;
    const Tally tally = room.tallies[other];
    all = {all.above + tally.above, all.equal + tally.equal,
           tally.below > all.below ? tally.below : all.below};
  }
  const float bar = __uint_as_float(all.equal > threshold.wanted ? threshold.prefix : all.below);
  SelectedBlock* out = chosen.row(grid_row()) + before.above +
                       (before.equal < threshold.wanted ? before.equal : threshold.wanted);
  for (int c = begin; c < end; ++c) {
    const unsigned bits = __float_as_uint(row[c]);
    if (bits > threshold.prefix || (bits == threshold.prefix && before.equal++ < threshold.wanted))
      *out++ = {c, sampling.weight(grid_row(), c, row[c], bar)};
  }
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
  launch<ChooseShared>(compute_, {.x = chosen.rows}, choose_highest, sums, sampling, chosen);
}

}  // namespace longreach::kernels::cuda
