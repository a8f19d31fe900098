#pragma once

// What nvcc gives device code without an include: qualifiers, vector types, indices and intrinsics.

#include <bit>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstring>

// A kernel is inlined whole, since the compiler does not check a struct that is copied to or from a call.
#define __global__ __attribute__((flatten))
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
// Only an extern array can be weak, so static shared memory does not compile. Each thread would get its own.
#define __shared__ __attribute__((weak, visibility("default")))

// The bound is written as that many no-ops ahead of the kernel's entry, where a launch can count them.
#if defined(__x86_64__) && !defined(__clang__)
#define __launch_bounds__(threads, ...) __attribute__((patchable_function_entry((threads), (threads))))
#else
#define __launch_bounds__(threads, ...)
#endif

struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) int4 {
  int x, y, z, w;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct uint3 {
  unsigned x, y, z;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct dim3 {
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
  unsigned x, y, z;
};

#pragma GCC visibility push(default)

// They change only while the thread that reads them is suspended. None is a dim3, since GCC would then check
// each read.
extern const uint3 threadIdx;
extern const uint3 blockIdx;
extern const uint3 blockDim;
extern const uint3 gridDim;

namespace longreach::emulator {

// A place in the source; by default, the caller's.
struct Site {
  static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
  bool operator==(const Site&) const = default;

  const char* file;
  int line;
};

unsigned shuffle_xor(unsigned mask, unsigned value, int lane_mask, int width, Site site);
void check_read(const void* address, std::size_t size);
void check_write(void* address, std::size_t size);

}  // namespace longreach::emulator

void __syncthreads(longreach::emulator::Site site = longreach::emulator::Site::here());
void __syncwarp(unsigned mask = ~0U, longreach::emulator::Site site = longreach::emulator::Site::here());
void __threadfence();
int atomicAdd(int* address, int value);
unsigned atomicAdd(unsigned* address, unsigned value);

#pragma GCC visibility pop

template <class T>
__forceinline__ T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32,
                                  longreach::emulator::Site site = longreach::emulator::Site::here()) {
  return std::bit_cast<T>(shuffle_xor(mask, std::bit_cast<unsigned>(value), lane_mask, width, site));
}

__forceinline__ float2 make_float2(float x, float y) { return {x, y}; }
__forceinline__ float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
__forceinline__ unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
__forceinline__ float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

// Saturates, and makes NaN zero.
__forceinline__ int __float2int_rn(float value) {
  if (std::isnan(value)) return 0;
  return value >= 0x1p31F ? INT_MAX : value <= -0x1p31F ? INT_MIN : static_cast<int>(rintf(value));
}

__forceinline__ int __dp4a(int a, int b, int sum) {
  const auto term = [&](int shift) -> unsigned { return (a << shift >> 24) * (b << shift >> 24); };
  return static_cast<int>(sum + term(0) + term(8) + term(16) + term(24));
}

// Each of the selector's four lowest digits names one of the eight bytes.
__forceinline__ unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const auto byte = [&](unsigned i) {
    return static_cast<unsigned>((std::uint64_t{high} << 32 | low) >> 8 * (selector >> 4 * i & 7U) & 0xFFU)
           << 8 * i;
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
}

// As on a card, the error grows with the argument. It is a macro since the C library declares the name.
#define __expf(x) exp2f(1.44269504F * static_cast<float>(x))

// The compiler instruments these only where it turns them into one load and one store.
#if defined(LONGREACH_INSTRUMENTED) && !defined(__clang__)
extern __forceinline__ __attribute__((gnu_inline)) void* memcpy(void* to, const void* from,
                                                                std::size_t size) noexcept {
  if (!__builtin_constant_p(size) || size > 8 || !std::has_single_bit(size)) {
    longreach::emulator::check_read(from, size);
    longreach::emulator::check_write(to, size);
  }
  return __builtin_memcpy(to, from, size);
}

extern __forceinline__ __attribute__((gnu_inline)) void* memset(void* to, int value,
                                                                std::size_t size) noexcept {
  longreach::emulator::check_write(to, size);
  return __builtin_memset(to, value, size);
}
#endif
