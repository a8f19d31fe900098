#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cfloat>
#include <cstdint>

#include "kernels/cuda/queue.h"

extern __shared__ __align__(16) unsigned char longreach_shared_memory[];

// What all kernels are made of: launches, shared memory and reductions.
namespace longreach::kernels::cuda {

inline constexpr int kLanes = 32;
inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * kLanes;  // The most in a block.

struct Grid {
  std::int64_t x = 1;
  std::int64_t y = 1;  // At most 65,535, as is z.
  std::int64_t z = 1;
  int threads = kThreads;
};

// Whole warps, and no more than `count` elements can keep busy.
inline int threads_for(std::int64_t count) {
  return static_cast<int>(std::clamp<std::int64_t>(round_up(count, kLanes), kLanes, kThreads));
}

// A thread for each element of a matrix, which finds it by grid_row() and grid_col().
inline Grid over_elements(std::int64_t rows, std::int64_t cols) {
  return {.x = rows, .y = ceil_div(cols, threads_for(cols)), .threads = threads_for(cols)};
}

__device__ __forceinline__ int thread() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int threads() { return static_cast<int>(blockDim.x); }
__device__ __forceinline__ int lane() { return thread() % kLanes; }
__device__ __forceinline__ int warp() { return thread() / kLanes; }
__device__ __forceinline__ std::int64_t grid_row() { return blockIdx.x; }
__device__ __forceinline__ int grid_col() { return static_cast<int>(blockIdx.y) * threads() + thread(); }

struct NothingShared {};

// Queues a kernel whose blocks each share one `Shared`, which it gets from shared().
template <class Shared = NothingShared, class... Parameters, class... Arguments>
void launch(const Queue& queue, const Grid& grid, void (*kernel)(Parameters...),
            const Arguments&... arguments) {
  static_assert(sizeof(Shared) <= 48 << 10, "more than this needs an opt-in, and a T4 has little more");
  if (grid.x * grid.y * grid.z == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(grid.x, grid.y, grid.z);
  config.blockDim = dim3(grid.threads);
  config.dynamicSmemBytes = std::is_empty_v<Shared> ? 0 : sizeof(Shared);
  config.stream = queue.stream();
  queue.run(reinterpret_cast<const void*>(kernel),
            [&] { check(cudaLaunchKernelEx(&config, kernel, arguments...), "cudaLaunchKernelEx"); });
}

template <class Shared>
__device__ __forceinline__ Shared& shared() {
  return *reinterpret_cast<Shared*>(longreach_shared_memory);
}

// Calls use(i, load(i)) for i = first, first + step and so on, below `end`, with `Batch` loads in flight at a
// time. Left to itself, nvcc waits for each load of such a loop before it starts the next, even when
// unrolling.
template <int Batch, class Load, class Use>
__device__ __forceinline__ void in_batches(int first, int end, int step, const Load& load, const Use& use) {
  for (; first < end; first += Batch * step) {
    decltype(load(0)) held[Batch] = {};
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      if (first + i * step < end) held[i] = load(first + i * step);
    }
#pragma unroll
    for (int i = 0; i < Batch; ++i) {
      if (first + i * step < end) use(first + i * step, held[i]);
    }
  }
}

// Calls use(column, value) for the columns of a row that fall to this thread.
template <class Use>
__device__ __forceinline__ void for_columns(const float* row, std::int64_t cols, const Use& use) {
  const auto load = [row](int c) { return row[c]; };
  in_batches<8>(thread(), static_cast<int>(cols), threads(), load, use);
}

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// It may pass over a NaN, which then shows in whatever is computed from the same values.
struct Max {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a < b ? b : a;
  }
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Every lane must call it, and gets the same bits.
template <class T, class Combine>
__device__ __forceinline__ T over_warp(T value, Combine combine) {
#pragma unroll
  for (int gap = kLanes / 2; gap > 0; gap /= 2) value = combine(value, __shfl_xor_sync(~0U, value, gap));
  return value;
}

// The shared memory of one over_block(), which may be used again only after another barrier.
template <class T>
struct WarpResults {
  T of[kWarps];
};

// Every thread must call it, and gets the same bits.
template <class T, class Combine>
__device__ __forceinline__ T over_block(T value, Combine combine, WarpResults<T>& results) {
  value = over_warp(value, combine);
  if (lane() == 0) results.of[warp()] = value;
  __syncthreads();
  value = results.of[0];
  for (int other = 1; other < threads() / kLanes; ++other) value = combine(value, results.of[other]);
  return value;
}

// Whether this block is the last of `blocks` to call it with `counter`, which is 0 before and after. That
// block then sees all that the others wrote. `answer` is shared. Every thread must call it.
__device__ __forceinline__ bool is_last_block(unsigned* counter, int blocks, bool& answer) {
  __threadfence();
  __syncthreads();
  if (thread() == 0) {
    answer = static_cast<int>(atomicAdd(counter, 1U)) == blocks - 1;
    if (answer) *counter = 0;
    __threadfence();
  }
  __syncthreads();
  return answer;
}

// The bits of magnitudes order as the magnitudes do, with infinity and NaN on top.
__device__ __forceinline__ unsigned magnitude_bits(float value) {
  return __float_as_uint(value) & 0x7FFFFFFFU;
}

}  // namespace longreach::kernels::cuda
