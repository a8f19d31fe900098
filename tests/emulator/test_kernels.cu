#include <cuda_fp16.h>
#include <emulated_ptx.h>

#include <cstring>

#include "tests/emulator/test_kernels.h"

extern __shared__ __align__(16) unsigned char longreach_shared_memory[];

namespace longreach::emulator::kernel {
namespace {

template <class T = float>
__device__ __forceinline__ T* shared() {
  return reinterpret_cast<T*>(longreach_shared_memory);
}

__device__ int thread() { return static_cast<int>(threadIdx.x); }

}  // namespace

__global__ void fill(float* data, int value) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  data[(block * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x] = value;
}

__global__ void __launch_bounds__(kThreads) sum_block(float* __restrict__ data, int) {
  float sum = data[thread()];
#pragma unroll
  for (int mask = 16; mask > 0; mask /= 2) sum += __shfl_xor_sync(~0U, sum, mask);
  if (thread() % 32 == 0) shared()[thread() / 32] = sum;
  __syncthreads();
  data[thread()] = shared()[0] + shared()[1];
}

__global__ void rotate_warp(float* data, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    shared()[thread()] = data[thread()];
    __syncwarp();
    data[thread()] = shared()[thread() / 32 * 32 + (thread() + 1) % 32];
    __syncwarp();
  }
}

__global__ void count_threads(float* data, int) {
  if (thread() == 0) *shared<int>() = 0;
  __syncthreads();
  atomicAdd(shared<int>(), 1);
  __syncthreads();
  data[thread()] = *shared<int>();
}

// Shows the order in which threads ran.
__global__ void take_tickets(float* data, int) {
  data[blockIdx.x * kThreads + thread()] = atomicAdd(reinterpret_cast<int*>(data + gridDim.x * kThreads), 1);
}

__global__ void use_narrow_and_constant(float* data, int) {
  static constexpr char kTable[] = {3, 1, 4, 1};
  shared<char>()[thread()] = *(kTable + thread() % 4);
  __syncthreads();
  data[thread()] = __dp4a(shared<int>()[thread() / 4], 0x01FF0102, 10);
}

__global__ void use_intrinsics(float* data, int) {
  const float2 pair = __half22float2(__floats2half2_rn(2049, -0.5F));
  const float results[] = {pair.x,
                           pair.y,
                           static_cast<float>(__float2int_rn(2.5F)),
                           static_cast<float>(__float2int_rn(1e20F)),
                           __uint_as_float(__float_as_uint(__expf(0)) + (1U << 23)),
                           static_cast<float>(__shfl_xor_sync(~0U, thread(), 3)),
                           static_cast<float>(__shfl_xor_sync(~0U, thread(), 8, 8))};
  if (thread() == 0) memcpy(data, results, sizeof results);
}

__global__ void read_fresh_shared(float* data, int) {
  data[blockIdx.x * kThreads + thread()] = shared()[thread()];
  shared()[thread()] = 1;
}

template <int kBound>
__global__ void __launch_bounds__(kBound) bounded(float*, int) {}
template __global__ void bounded<32>(float*, int);
template __global__ void bounded<kThreads>(float*, int);

__global__ void read_at(float* data, int index) { shared()[thread()] = data[index]; }
__global__ void write_at(float* data, int index) { data[index] = 1; }
__global__ void clear_bytes(float* data, int count) { memset(data, 0, count); }
__global__ void write_shared_at(float*, int index) { shared()[index + thread()] = 1; }

__global__ void read_local_at(float* data, int index) {
  const float local[] = {data[0], data[1], data[2]};
  data[thread()] = local[index];
}

__global__ void read_float4_at(float* data, int index) {
  const float4 four = *reinterpret_cast<const float4*>(data + index);
  data[thread()] = four.x + four.w;
}

__global__ void read_half2_at(float* data, int index) {
  data[thread()] = __half22float2(*reinterpret_cast<const __half2*>(shared<__half>() + index)).y;
}

__global__ void barrier_below(float*, int limit) {
  if (thread() < limit) __syncthreads();
}

__global__ void two_barriers_split_at(float*, int limit) {
  if (thread() < limit) __syncthreads();
  if (thread() >= limit) __syncthreads();
}

__global__ void shuffle_below(float* data, int limit) {
  if (thread() < limit) data[thread()] = __shfl_xor_sync(~0U, 1.0F, 1);
}

__global__ void write_syncwarp_read(float* data, int partner_mask) {
  shared()[thread()] = 1;
  __syncwarp();
  data[thread()] = shared()[thread() ^ partner_mask];
}

__global__ void write_shuffle_read(float* data, int partner_mask) {
  shared()[thread()] = 1;
  const float other = __shfl_xor_sync(~0U, 1.0F, 1);
  data[thread()] = other + shared()[thread() ^ partner_mask];
}

__global__ void read_syncwarp_write(float* data, int readers) {
  if (thread() < readers) data[thread()] = shared()[0];
  __syncwarp();
  if (thread() == 0) shared()[0] = 1;
}

__global__ void update_one_word(float*, int writers) {
  if (thread() < writers) shared()[0] += 1;
}

__global__ void add_then_read(float* data, int adders) {
  if (thread() < adders) atomicAdd(shared<unsigned>(), 1U);
  if (thread() == 0) data[0] = *shared<unsigned>();
}

__global__ void copy_then_read(float* data, int waits) {
  if (thread() > 0) return;
  ptx::cp_async(shared(), data + 4);
  if (waits != 0) ptx::cp_async_wait();
  data[0] = shared()[1];
}

__global__ void fence_then_signal(float* data, int has_barrier) {
  __threadfence();
  if (has_barrier != 0) __syncthreads();
  if (thread() == 0) atomicAdd(reinterpret_cast<unsigned*>(data), 1U);
}

}  // namespace longreach::emulator::kernel
