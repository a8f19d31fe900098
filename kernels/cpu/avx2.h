#pragma once

#include <immintrin.h>

#include <cstdint>

#include "kernels/cpu/target.h"
#include "kernels/half.h"

#define LONGREACH_ISA avx2
#define LONGREACH_FEATURES "avx2,fma,f16c"

LONGREACH_BEGIN_ISA

inline constexpr const char* kName = "avx2";
inline constexpr int kLanes = 8;
// 6 x 2 sums + 2 operands + 1 broadcast = 15 of 16 registers.
inline constexpr int kTileRows = 6;

using Floats = float __attribute__((vector_size(32)));
using Ints = std::int32_t __attribute__((vector_size(32)));
using Shorts = std::int16_t __attribute__((vector_size(32)));

inline Floats splat(float x) { return _mm256_set1_ps(x); }
// As a float, since that form needs only a load port.
inline Ints splat_word(const void* from) {
  return Ints(_mm256_broadcast_ss(static_cast<const float*>(from)));
}
inline Floats fma(Floats a, Floats b, Floats sum) { return _mm256_fmadd_ps(a, b, sum); }
inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Floats min(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Floats sqrt(Floats x) { return _mm256_sqrt_ps(x); }
inline Ints round_to_ints(Floats x) { return Ints(_mm256_cvtps_epi32(x)); }

inline Floats load_halves(const Half* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
inline void store_halves(Half* to, Floats x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}
// Two bytes for each lane, each widened to 16 bits with zeros.
inline Shorts load_byte_pairs(const void* from) {
  return Shorts(_mm256_cvtepu8_epi16(_mm_loadu_si128(static_cast<const __m128i*>(from))));
}
// Each lane must be within the range of the narrower type.
inline void store_words(std::int16_t* to, Ints x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)),
                                                                   _mm256_extracti128_si256(__m256i(x), 1)));
}
inline void store_bytes(std::int8_t* to, Ints x) {
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(__m256i(x)), _mm256_extracti128_si256(__m256i(x), 1));
  _mm_storeu_si64(to, _mm_packs_epi16(words, words));
}
// The lanes of all four, in order, each clamped to a signed byte.
inline Ints pack_bytes(Ints a, Ints b, Ints c, Ints d) {
  const __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32(__m256i(a), __m256i(b)),
                                           _mm256_packs_epi32(__m256i(c), __m256i(d)));
  return __builtin_shufflevector(Ints(bytes), Ints(bytes), 0, 4, 1, 5, 2, 6, 3, 7);
}

// sum + a.low * b.low + a.high * b.high, for the 16-bit halves of each lane.
inline Ints dot_words(Ints sum, Ints a, Ints b) {
  return Ints(_mm256_add_epi32(__m256i(sum), _mm256_madd_epi16(__m256i(a), __m256i(b))));
}

// Adds the products of each lane's four unsigned and four signed bytes to a running sum, which byte_total
// reads. Here it is two 16-bit sums a lane, of two bytes each. They may wrap on the way, but the sum of two
// products, and the final sums, must be within that range.
inline Ints dot_bytes(Ints sum, Ints unsigned_bytes, Ints signed_bytes) {
  return Ints(
      _mm256_add_epi16(__m256i(sum), _mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes))));
}
inline constexpr int kByteSumBits = 16;
using ByteSums = std::uint16_t __attribute__((vector_size(32)));
inline Ints byte_total(Ints sum) { return Ints(_mm256_madd_epi16(__m256i(sum), _mm256_set1_epi16(1))); }
// One lane of a running sum that starts from these values for its lower and upper two bytes.
inline std::int32_t byte_start(std::int32_t low, std::int32_t high) { return (low & 0xFFFF) | high << 16; }

// Each byte of `indices` picks one of the 16 bytes of the two numbers.
inline Ints look_up_bytes(std::uint64_t low, std::uint64_t high, Ints indices) {
  return Ints(_mm256_shuffle_epi8(_mm256_set_epi64x(high, low, high, low), __m256i(indices)));
}

LONGREACH_END_ISA
