#pragma once

// The PTX instructions that the back end writes by hand, under the names of its wrappers.

#include "cuda_fp16.h"

#pragma GCC visibility push(default)
namespace longreach::emulator::ptx {

// mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1, Site site = Site::here());
// ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16
void ldmatrix_trans(unsigned (&out)[4], const void* row, Site site = Site::here());
// cp.async of 16 bytes, and cp.async.wait_all. The bytes are NaN until the wait.
void cp_async(void* to_shared, const void* from);
void cp_async_wait();

inline void prefetch(const void* /*address*/) {}

// sub.f16x2
__forceinline__ unsigned sub_halves(unsigned a, unsigned b) {
  const auto half = [&](int shift) -> unsigned {
    return kernels::to_half(kernels::from_half(a >> shift) - kernels::from_half(b >> shift));
  };
  return half(0) | half(16) << 16;
}

}  // namespace longreach::emulator::ptx
#pragma GCC visibility pop
