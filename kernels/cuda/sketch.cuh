#pragma once

#include "kernels/cuda/head.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/reference/sketch.h"

// Sketches in the reference's format, and how one is scanned.
namespace longreach::kernels::cuda {

using reference::kCodeCentre;
using reference::kCodeStep;

constexpr int kWordChannels = reference::kWordChannels;

// The parts of one head's sketch, within one layer of a page.
struct Sketch {
  __device__ Sketch(const std::byte* layer, std::int64_t head, int dim)
      : mean(reinterpret_cast<float*>(const_cast<std::byte*>(layer) + head * sketch_bytes(dim))),
        scales(reinterpret_cast<__half*>(mean + dim)),
        codes(reinterpret_cast<unsigned*>(scales + kPageTokens)),
        words(dim / kWordChannels) {}

  __device__ unsigned& code_word(int offset, int word) const {
    return codes[(offset / kLanes * words + word) * kLanes + offset % kLanes];
  }

  float* mean;
  __half* scales;
  unsigned* codes;
  int words;
};

// reference::scramble by one warp, on shared memory. The lanes may read and write any channel before and
// after.
__device__ __forceinline__ void scramble(float* channels, int dim) {
  const int run = dim & -dim;
  const float scale = 1 / sqrtf(static_cast<float>(run));
  for (int gap = 1; gap < run; gap *= 2) {
    __syncwarp();
    for (int i = lane(); i < dim / 2; i += kLanes) {
      const int c = 2 * i - (i & (gap - 1));
      float low = channels[c];
      float high = channels[c + gap];
      if (gap == 1) {
        low *= reference::flips_sign(c) ? -scale : scale;
        high *= reference::flips_sign(c + 1) ? -scale : scale;
      }
      channels[c] = low + high;
      channels[c + gap] = low - high;
    }
  }
  __syncwarp();
}

// The queries that share one reading of a sketch. One warp prepares each.
constexpr int kScanQueries = kWarps;

struct ScanShared {
  int4 rounded[kScanQueries][kMaxHeadDim / kWordChannels];  // The scrambled queries, in int8.
  float scrambled[kScanQueries][kMaxHeadDim];
  float unit[kScanQueries];     // What one of `rounded` is worth.
  float centre[kScanQueries];   // What the codes' centre adds to a dot product with `rounded`.
  float of_mean[kScanQueries];  // The logit of the page's mean key.
};

__device__ __forceinline__ void prepare_query(const QueryRows& queries, int row, int head, std::int64_t page,
                                              const float* mean, ScanShared& room) {
  const int dim = queries.dim;
  float* query = room.scrambled[warp()];
  float of_mean = 0;
  for (int i = lane(); i < dim / 2; i += kLanes) {
    const float2 pair = queries.pair(row, head, page, i);
    query[i] = pair.x;
    query[dim / 2 + i] = pair.y;
    of_mean += pair.x * mean[i] + pair.y * mean[dim / 2 + i];
  }
  scramble(query, dim);
  float largest = FLT_MIN * 127;
  for (int c = lane(); c < dim; c += kLanes) largest = fmaxf(largest, fabsf(query[c]));
  const float unit = over_warp(largest, Max()) / 127;
  int sum = 0;
  for (int c = lane(); c < dim; c += kLanes) {
    const int rounded = __float2int_rn(query[c] / unit);
    reinterpret_cast<std::int8_t*>(room.rounded[warp()])[c] = static_cast<std::int8_t>(rounded);
    sum += rounded;
  }
  sum = over_warp(sum, Sum());
  of_mean = over_warp(of_mean, Sum());
  if (lane() > 0) return;
  room.unit[warp()] = unit;
  room.centre[warp()] = kCodeCentre * static_cast<float>(sum);
  room.of_mean[warp()] = of_mean;
}

// Scores a page's blocks for one part of a KV head's queries, with a thread for each key.
__device__ __forceinline__ void scan_page(const QueryRows& queries, const std::byte* sketches,
                                          std::int64_t page, int kv_head, int part, Matrix scores,
                                          ScanShared& room) {
  const Sketch sketch(sketches, kv_head, queries.dim);
  // Its scales and codes arrive while the queries are prepared.
  constexpr int kLineBytes = 128;
  if (thread() * kLineBytes < sketch_bytes(queries.dim))
    ptx::prefetch(reinterpret_cast<const std::byte*>(sketch.mean) + thread() * kLineBytes);
  const int of_group = queries.group * queries.count;
  const int done = part * kScanQueries;
  const int count = of_group - done < kScanQueries ? of_group - done : kScanQueries;
  const int first = kv_head * of_group + done;  // Among the rows of `scores`.
  if (warp() < count) {
    const int query = first + warp();
    prepare_query(queries, query % queries.count, query / queries.count, page, sketch.mean, room);
  }
  __syncthreads();

  int dots[kScanQueries] = {};
#pragma unroll 4
  for (int word = 0; word < sketch.words; ++word) {
    const unsigned codes = sketch.code_word(thread(), word);
    const auto quad = [codes](int k) { return static_cast<int>((codes >> 2 * k) & 0x03030303U); };
#pragma unroll
    for (int q = 0; q < kScanQueries; ++q) {
      if (q >= count) continue;
      const int4 x = room.rounded[q][word];
      dots[q] =
          __dp4a(quad(3), x.w, __dp4a(quad(2), x.z, __dp4a(quad(1), x.y, __dp4a(quad(0), x.x, dots[q]))));
    }
  }
  const float scale = __half2float(sketch.scales[thread()]);
#pragma unroll
  for (int q = 0; q < kScanQueries; ++q) {
    if (q >= count) continue;
    const float best = over_warp((static_cast<float>(dots[q]) - room.centre[q]) * scale, Max());
    if (lane() == 0)
      scores.row(first + q)[page * kPageBlocks + warp()] = room.of_mean[q] + best * room.unit[q];
  }
}

}  // namespace longreach::kernels::cuda
