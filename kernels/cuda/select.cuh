#pragma once

#include "kernels/cuda/kernel.cuh"

// The three steps of a selection, each for one block of threads.
namespace longreach::kernels::cuda {

struct SoftmaxShared {
  WarpResults<float> peaks;
  WarpResults<float> totals;
};

// With exp(outside) added to the denominator.
__device__ __forceinline__ void softmax_row(float* row, std::int64_t cols, float outside,
                                            SoftmaxShared& room) {
  float peak = fmaxf(outside, -FLT_MAX);
  for_columns(row, cols, [&](int /*c*/, float score) { peak = fmaxf(peak, score); });
  peak = over_block(peak, Max(), room.peaks);
  float total = 0;
  for_columns(row, cols, [&](int /*c*/, float score) { total += expf(score - peak); });
  total = over_block(total, Sum(), room.totals) + expf(outside - peak);
  for_columns(row, cols, [&](int c, float score) { row[c] = expf(score - peak) / total; });
}

// `shares` has the rows of one KV head.
__device__ __forceinline__ float priority_of(ConstMatrix shares, std::int64_t column,
                                             const Sampling& sampling, std::int64_t kv_head) {
  float sum = 0;
  in_batches<8>(
      0, static_cast<int>(shares.rows), 1, [&](int row) { return shares.row(row)[column]; },
      [&](int /*row*/, float share) { sum += share; });
  return sum / sampling.draw(kv_head, column);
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

// It gives the right number of distinct columns whatever the priorities, NaN included. It sees those that
// this block has written before the call.
__device__ __forceinline__ void choose_highest(const float* row, int columns, const Sampling& sampling,
                                               std::int64_t kv_head, SelectedBlock* chosen, int wanted,
                                               ChooseShared& room) {
  const Threshold threshold = find_threshold(row, columns, wanted, room);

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
  SelectedBlock* out =
      chosen + before.above + (before.equal < threshold.wanted ? before.equal : threshold.wanted);
  for (int c = begin; c < end; ++c) {
    const unsigned bits = __float_as_uint(row[c]);
    if (bits > threshold.prefix || (bits == threshold.prefix && before.equal++ < threshold.wanted))
      *out++ = {c, logf(sampling.weight(kv_head, c, row[c], bar))};
  }
}

}  // namespace longreach::kernels::cuda
