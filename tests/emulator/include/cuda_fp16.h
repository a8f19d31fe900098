#pragma once

// Emulated half precision: storage and conversions, but no arithmetic.

#include "emulated_language.h"
#include "kernels/half.h"

struct __half {
  longreach::kernels::Half emulated_bits;
};
struct alignas(4) __half2 {
  __half x, y;
};

__forceinline__ float __half2float(__half value) {
  return longreach::kernels::from_half(value.emulated_bits);
}
__forceinline__ __half __float2half_rn(float value) { return {longreach::kernels::to_half(value)}; }
__forceinline__ float2 __half22float2(__half2 pair) { return {__half2float(pair.x), __half2float(pair.y)}; }
__forceinline__ __half2 __floats2half2_rn(float x, float y) {
  return {__float2half_rn(x), __float2half_rn(y)};
}
