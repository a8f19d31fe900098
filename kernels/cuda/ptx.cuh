#pragma once

#ifndef __CUDACC__

#include <emulated_ptx.h>

namespace longreach::kernels::cuda {
namespace ptx = emulator::ptx;
}

#else

#include <cuda_runtime.h>

// The instructions that C++ has no words for. Lane 4 * g + t of a warp is thread t of group g, and a register
// holds two neighbouring float16 values. Cards before 7.5 have no mma or ldmatrix, and never reach them.
namespace longreach::kernels::cuda::ptx {

// sums[16][8] += a[16][16] * b[16][8]. A lane has columns 2t and 2t + 1 of the rows g and g + 8 of `sums`. It
// has the same of `a`, and then the same eight columns on. It has those four rows of column g of `b`.
__device__ __forceinline__ void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#elif __CUDA_ARCH__ >= 750
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

__device__ __forceinline__ unsigned shared_address(const void* data) {
  return static_cast<unsigned>(__cvta_generic_to_shared(data));
}

// Four matrices of 8 x 8 from shared memory, whose rows the lanes name in order. Of each, a lane gets the
// rows 2t and 2t + 1 of column g.
__device__ __forceinline__ void ldmatrix_trans(unsigned (&out)[4], const void* row) {
#if __CUDA_ARCH__ >= 750
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(shared_address(row))
               : "memory");
#else
  out[0] = out[1] = out[2] = out[3] = 0;
#endif
}

// Copies 16 aligned bytes, which are there after this thread's next wait.
__device__ __forceinline__ void cp_async(void* to_shared, const void* from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to_shared)),
               "l"(__cvta_generic_to_global(from))
               : "memory");
#else
  *static_cast<uint4*>(to_shared) = *static_cast<const uint4*>(from);
#endif
}

__device__ __forceinline__ void cp_async_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// Starts to bring a line of global memory into the L2 cache.
__device__ __forceinline__ void prefetch(const void* address) {
  asm volatile("prefetch.L2 [%0];" ::"l"(address));
}

__device__ __forceinline__ unsigned sub_halves(unsigned a, unsigned b) {
  unsigned difference;
  asm("sub.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
  return difference;
}

}  // namespace longreach::kernels::cuda::ptx

#endif
