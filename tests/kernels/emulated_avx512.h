#pragma once

// The AVX-512 kernels over SIMDe's portable intrinsics, so that their logic is tested on any processor.
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/cvt.h>
#include <simde/x86/avx512/cvts.h>
#include <simde/x86/avx512/dpbf16.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/set4.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/sqrt.h>

#include <cmath>

#include "kernels/half.h"

// The conversions that Debian 12's SIMDe lacks.
namespace longreach::test {

inline simde__m512 widen_halves(simde__m256i from) {
  simde__m512 to{};
  for (int lane = 0; lane < 16; ++lane) {
    to[lane] = kernels::load_element(kernels::DType::kF16, reinterpret_cast<const std::byte*>(&from), lane);
  }
  return to;
}

inline simde__m256i narrow_to_halves(simde__m512 from) {
  simde__m256i to{};
  for (int lane = 0; lane < 16; ++lane) {
    kernels::store_element(kernels::DType::kF16, reinterpret_cast<std::byte*>(&to), lane, from[lane]);
  }
  return to;
}

inline simde__m512i round_to_nearest(simde__m512 from) {
  std::int32_t __attribute__((vector_size(64))) to{};
  for (int lane = 0; lane < 16; ++lane) to[lane] = static_cast<std::int32_t>(std::lrint(from[lane]));
  return simde__m512i(to);
}

inline simde__m512i widen_words(simde__m256i from) {
  using Words = std::int16_t __attribute__((vector_size(32)));
  using Ints = std::int32_t __attribute__((vector_size(64)));
  return simde__m512i(__builtin_convertvector(Words(from), Ints));
}

}  // namespace longreach::test

#undef _mm512_cvtepu8_epi16
#undef _mm512_cvtepi16_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtps_epi32
#define _mm512_cvtepu8_epi16(x) (simde_mm512_cvtepi8_epi16(x) & 0x00FF00FF00FF00FF)
#define _mm512_cvtepi16_epi32(x) longreach::test::widen_words(x)
#define _mm512_cvtph_ps(x) longreach::test::widen_halves(x)
#define _mm512_cvtps_ph(x, rounding) longreach::test::narrow_to_halves(x)
#define _mm512_cvtps_epi32(x) longreach::test::round_to_nearest(x)

#define LONGREACH_ISA emulated_avx512
#define LONGREACH_FEATURES "sse2"
#include "kernels/cpu/avx512.h"
