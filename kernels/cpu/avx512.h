#pragma once

#include <cstdint>

#include "kernels/cpu/target.h"
#include "kernels/half.h"

// The tests build this file a second time, over portable stand-ins for the intrinsics.
#ifndef LONGREACH_ISA
// GCC 12 warns of the operands that its own intrinsics leave undefined on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#define LONGREACH_ISA avx512
#define LONGREACH_FEATURES "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16"
#endif

// dot_bfloats exists. It runs only if the device is opened with it, as older processors lack it.
#define LONGREACH_BFLOAT_DOT
// Attention multiplies bytes, and load_words exists for that.
#define LONGREACH_BYTE_ATTENTION

// avx2.h says what each operation does.
LONGREACH_BEGIN_ISA

inline constexpr const char* kName = "avx512";
inline constexpr int kLanes = 16;
// 12 x 2 sums + 2 operands + 1 broadcast = 27 of 32 registers.
inline constexpr int kTileRows = 12;

using Floats = float __attribute__((vector_size(64)));
using Ints = std::int32_t __attribute__((vector_size(64)));
using Shorts = std::int16_t __attribute__((vector_size(64)));

inline Floats splat(float x) { return _mm512_set1_ps(x); }
inline Ints splat_word(const void* from) {
  std::int32_t word = 0;
  __builtin_memcpy(&word, from, sizeof word);
  return Ints(_mm512_set1_epi32(word));
}
inline Floats fma(Floats a, Floats b, Floats sum) { return _mm512_fmadd_ps(a, b, sum); }
inline Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
inline Floats min(Floats a, Floats b) { return _mm512_min_ps(a, b); }
inline Floats sqrt(Floats x) { return _mm512_sqrt_ps(x); }
inline Ints round_to_ints(Floats x) { return Ints(_mm512_cvtps_epi32(x)); }

inline Floats load_halves(const Half* from) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
inline void store_halves(Half* to, Floats x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
inline Shorts load_byte_pairs(const void* from) {
  return Shorts(_mm512_cvtepu8_epi16(_mm256_loadu_si256(static_cast<const __m256i*>(from))));
}
inline void store_words(std::int16_t* to, Ints x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtsepi32_epi16(__m512i(x)));
}
inline void store_bytes(std::int8_t* to, Ints x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtsepi32_epi8(__m512i(x)));
}
inline Ints pack_bytes(Ints a, Ints b, Ints c, Ints d) {
  const __m512i bytes = _mm512_packs_epi16(_mm512_packs_epi32(__m512i(a), __m512i(b)),
                                           _mm512_packs_epi32(__m512i(c), __m512i(d)));
  return __builtin_shufflevector(Ints(bytes), Ints(bytes), 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11,
                                 15);
}

inline Ints dot_words(Ints sum, Ints a, Ints b) {
  return Ints(_mm512_dpwssd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
}

inline Ints dot_bytes(Ints sum, Ints unsigned_bytes, Ints signed_bytes) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(unsigned_bytes), __m512i(signed_bytes)));
}
inline constexpr int kByteSumBits = 32;
using ByteSums = Ints;
inline Ints byte_total(Ints sum) { return sum; }
inline std::int32_t byte_start(std::int32_t low, std::int32_t high) { return low + high; }

inline Ints look_up_bytes(std::uint64_t low, std::uint64_t high, Ints indices) {
  return Ints(_mm512_shuffle_epi8(_mm512_set4_epi64(high, low, high, low), __m512i(indices)));
}

// A signed 16-bit number for each lane.
inline Ints load_words(const void* from) {
  return Ints(_mm512_cvtepi16_epi32(_mm256_loadu_si256(static_cast<const __m256i*>(from))));
}

// As dot_words, for pairs of bfloat16.
inline Floats dot_bfloats(Floats sum, Ints a, Ints b) {
  return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
}

LONGREACH_END_ISA
