#pragma once

#include <cuda_runtime.h>

// Kernels for the tests of the emulator. Each takes an array and a number, and is launched with 64 threads a
// block and a float of shared memory for each.
namespace longreach::emulator::kernel {

constexpr int kThreads = 64;
using Kernel = void (*)(float* data, int n);

// Correct.
__global__ void fill(float* data, int value);
__global__ void sum_block(float* data, int unused);
__global__ void rotate_warp(float* data, int rounds);
__global__ void count_threads(float* data, int unused);
__global__ void take_tickets(float* data, int unused);
__global__ void use_narrow_and_constant(float* data, int unused);
__global__ void use_intrinsics(float* data, int unused);
__global__ void read_fresh_shared(float* data, int unused);
template <int kBound>
__global__ void bounded(float* data, int unused);

// Correct for some numbers only.
__global__ void read_at(float* data, int index);
__global__ void write_at(float* data, int index);
__global__ void clear_bytes(float* data, int count);
__global__ void write_shared_at(float* data, int index);
__global__ void read_local_at(float* data, int index);
__global__ void read_float4_at(float* data, int index);
__global__ void read_half2_at(float* data, int index);
__global__ void barrier_below(float* data, int limit);
__global__ void two_barriers_split_at(float* data, int limit);
__global__ void shuffle_below(float* data, int limit);
__global__ void write_syncwarp_read(float* data, int partner_mask);
__global__ void write_shuffle_read(float* data, int partner_mask);
__global__ void read_syncwarp_write(float* data, int readers);
__global__ void update_one_word(float* data, int writers);
__global__ void add_then_read(float* data, int adders);
__global__ void copy_then_read(float* data, int waits);
__global__ void fence_then_signal(float* data, int has_barrier);

}  // namespace longreach::emulator::kernel
