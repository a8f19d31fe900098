#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/device.h"

// The inner loops of the matrix product, one for each format of weights. A format has:
//   Input     the type that activations are converted to;
//   kRows     the height of its tile;
//   prepare   which converts one row of activations;
//   product   which multiplies a tile of such rows by a panel, adding each row's inputs strictly in order.
LONGREACH_BEGIN_ISA

using reference::kInputStep;

// A tile of converted activations lies as [input / kInputStep][row][kInputStep], so it is read as one stream.
template <class Format>
constexpr std::int64_t input_offset(std::int64_t row, std::int64_t input) {
  return (input / kInputStep * Format::kRows + row) * kInputStep + input % kInputStep;
}

// What undoes the conversion of a row.
struct RowTerms {
  float scale = 1;
  std::int32_t pairs = 0;  // See PairedInt8.
};

template <class Vector, int Rows>
struct Tile {
  // Sums grow in a local array and are copied here at the end. The compiler could not keep the returned
  // object itself in registers, as the loads of weights might alias it.
  [[gnu::always_inline]] Tile(const Vector (&sums)[Rows][kTileVectors]) {
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) at[r][v] = sums[r][v];
    }
  }

  Vector at[Rows][kTileVectors];
};

// Weights are used once while decoding, and the hardware's prefetcher stops at each 4 KiB.
inline void prefetch_weights(const std::byte* at, std::int64_t bytes) {
  constexpr std::int64_t kAhead = 1536;
  LONGREACH_UNROLLED_FOR(std::int64_t line = 0; line < bytes; line += 64)
    __builtin_prefetch(at + kAhead + line);
}

// Weights in a floating-point type, widened to float32 as they are loaded.
template <DType Type>
struct FloatFormat {
  using Input = float;
  static constexpr int kRows = kTileRows;

  static RowTerms prepare(const float* row, std::int64_t inputs, Input* to) {
    for (std::int64_t k = 0; k < round_up(inputs, kInputStep); k += kLanes) {
      store(to + input_offset<FloatFormat>(0, k), load_some(row + k, inputs - k));
    }
    return {};
  }

  static Floats weights(const std::byte* step, int k, int vector) {
    if constexpr (Type == DType::kBF16) {
      const Ints pairs = load<Ints>(step + (k / 2 * kTileVectors + vector) * sizeof(Ints));
      return Floats(k % 2 == 0 ? pairs << 16 : pairs & ~0xFFFF);
    } else if constexpr (Type == DType::kF16) {
      return load_halves(reinterpret_cast<const Half*>(step) + (k * kTileVectors + vector) * kLanes);
    } else {
      return load(step + (k * kTileVectors + vector) * sizeof(Floats));
    }
  }

  template <int Rows>
  static Tile<Floats, Rows> product(const Input* in, const std::byte* panel, std::int64_t inputs) {
    constexpr std::int64_t kPairBytes = 2 * kPanelWidth * size_of(Type);
    Floats sums[Rows][kTileVectors] = {};
    for (std::int64_t first = 0; first < inputs; first += kInputStep, in += kRows * kInputStep) {
      for (int pair = 0; pair < kInputStep; pair += 2, panel += kPairBytes) {
        prefetch_weights(panel, kPairBytes);
        LONGREACH_UNROLLED_FOR(int k = 0; k < 2; ++k) {
          const Floats w[] = {weights(panel, k, 0), weights(panel, k, 1)};
          LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
            const Floats x = splat(in[r * kInputStep + pair + k]);
            LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) sums[r][v] = fma(x, w[v], sums[r][v]);
          }
        }
      }
    }
    return sums;
  }
};

template <class Format>
void store_words(typename Format::Input* to, std::int64_t input, Ints words) {
  using Narrow = std::int16_t __attribute__((vector_size(kLanes * 2)));
  store(to + input_offset<Format>(0, input), __builtin_convertvector(words, Narrow));
}

// The loop of an instruction that multiplies pairs of 16-bit inputs.
template <class Format, class Vector, int Rows>
Tile<Vector, Rows> pair_product(const std::int16_t* in, const std::byte* panel, std::int64_t inputs) {
  Vector sums[Rows][kTileVectors] = {};
  for (std::int64_t first = 0; first < inputs; first += kInputStep, in += Format::kRows * kInputStep) {
    prefetch_weights(panel, kInputStep / 2 * kTileVectors * Format::kVectorBytes);
    LONGREACH_UNROLLED_FOR(int pair = 0; pair < kInputStep; pair += 2) {
      const Ints w[] = {Format::weights(panel), Format::weights(panel + Format::kVectorBytes)};
      panel += kTileVectors * Format::kVectorBytes;
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        const Ints x = splat_word(in + r * kInputStep + pair);
        LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
          sums[r][v] = Format::dot(sums[r][v], x, w[v]);
      }
    }
  }
  return sums;
}

#ifdef LONGREACH_BFLOAT_DOT
// bfloat16 weights, with activations rounded to the same type.
struct BFloatFormat {
  using Input = std::int16_t;
  static constexpr int kRows = kTileRows;
  static constexpr std::int64_t kVectorBytes = sizeof(Ints);

  static RowTerms prepare(const float* row, std::int64_t inputs, Input* to) {
    for (std::int64_t k = 0; k < round_up(inputs, kInputStep); k += kLanes) {
      const Floats x = load_some(row + k, inputs - k);
      const Ints bits = abs(x) < __builtin_inff() ? Ints(x) : Ints{} + 0x7FC00000;
      store_words<BFloatFormat>(to, k, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
    }
    return {};
  }

  static Ints weights(const std::byte* from) { return load<Ints>(from); }
  static Floats dot(Floats sum, Ints x, Ints w) { return dot_bfloats(sum, x, w); }

  template <int Rows>
  static Tile<Floats, Rows> product(const Input* in, const std::byte* panel, std::int64_t inputs) {
    return pair_product<BFloatFormat, Floats, Rows>(in, panel, inputs);
  }
};
#endif

// int8 weights, with activations in 16 bits: a few channels are thousands of times larger than the rest, and
// 8 bits would need a scale for every few dozen of them. Sums are exact, so their order does not matter.
struct Int8Format {
  using Input = std::int16_t;
  // Without a fused instruction: 4 x 2 sums + 4 weights + 2 broadcasts + 2 temporaries in PairedInt8.
  static constexpr int kRows = kFusedDot ? kTileRows : 4;
  static constexpr std::int64_t kVectorBytes = sizeof(Ints) / 2;

  static RowTerms prepare(const float* row, std::int64_t inputs, Input* to) {
    Floats peaks{};
    Floats totals{};
    for (std::int64_t k = 0; k < inputs; k += kLanes) {
      const Floats size = abs(load_some(row + k, inputs - k));
      peaks = max(peaks, size);
      totals += size;
    }
    // An input plus a weight must fit in 16 bits, and 127 times the sum of the inputs' sizes in 32. The
    // total comes first, so that a NaN reaches the result.
    RowTerms terms{std::max({sum_of(totals) / 16e6F, max_of(peaks) / 32600, 1e-30F})};
    const float inverse = 1 / terms.scale;
    const std::int64_t padded = round_up(inputs, kInputStep);
    for (std::int64_t k = 0; k < padded; k += kLanes) {
      store_words<Int8Format>(to, k, round_to_ints(load_some(row + k, inputs - k) * inverse));
    }
    if constexpr (!kFusedDot) terms.pairs = pair_term(to, padded);
    return terms;
  }

  static Ints weights(const std::byte* from) { return load_byte_pairs(from); }
  static Ints dot(Ints sum, Ints x, Ints w) { return dot_words(sum, x, w); }

  template <int Rows>
  static Tile<Ints, Rows> product(const Input* in, const std::byte* panel, std::int64_t inputs) {
    return pair_product<Int8Format, Ints, Rows>(in, panel, inputs);
  }

 private:
  // The sum of x0 x2 + x1 x3 over each four inputs, modulo 2^32.
  static std::int32_t pair_term(const Input* row, std::int64_t inputs) {
    using Words = std::int64_t __attribute__((vector_size(sizeof(Ints))));
    Ints sums{};
    for (std::int64_t k = 0; k < inputs; k += kInputStep) {
      const Words quads = load<Words>(row + input_offset<Int8Format>(0, k));
      sums = dot_words(sums, Ints(quads), Ints(quads << 32));
    }
    std::uint32_t total = 0;
    for (int lane = 0; lane < kLanes; ++lane) total += sums[lane];
    return static_cast<std::int32_t>(total);
  }
};

// Int8Format's product with half the multiplications, by Winograd's identity for inner products:
//   x0 w0 + x2 w2 = (x0 + w2)(x2 + w0) - x0 x2 - w0 w2.
// The last two terms depend on one operand each, and are summed once. AVX2 has more adders than multipliers,
// so this is faster wherever a panel serves enough rows to pay for widening it.
class PairedInt8 {
 public:
  static constexpr std::int64_t widened_vectors(std::int64_t inputs) { return inputs / 2 * kTileVectors; }

  PairedInt8(const std::byte* panel, std::int64_t inputs, Ints* widened)
      : widened_(widened), inputs_(inputs) {
    for (std::int64_t i = 0; i < widened_vectors(inputs); i += 2 * kTileVectors) {
      prefetch_weights(panel + i * Int8Format::kVectorBytes, 2 * kTileVectors * Int8Format::kVectorBytes);
      Ints w[2 * kTileVectors];
      LONGREACH_UNROLLED_FOR(int j = 0; j < 2 * kTileVectors; ++j) {
        widened[i + j] = w[j] = load_byte_pairs(panel + (i + j) * Int8Format::kVectorBytes);
      }
      LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
        pairs_[v] = dot_words(pairs_[v], w[v], w[kTileVectors + v]);
    }
  }

  template <int Rows>
  Tile<Ints, Rows> product(const std::int16_t* in, const RowTerms* terms) const {
    using Wrapping = std::uint32_t __attribute__((vector_size(sizeof(Ints))));
    Ints sums[Rows][kTileVectors];
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
        sums[r][v] = Ints(-Wrapping(pairs_[v]) - static_cast<std::uint32_t>(terms[r].pairs));
      }
    }
    const Ints* w = widened_;
    for (std::int64_t first = 0; first < inputs_; first += kInputStep, in += Int8Format::kRows * kInputStep) {
      LONGREACH_UNROLLED_FOR(int quad = 0; quad < kInputStep; quad += 4, w += 2 * kTileVectors) {
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const auto x01 = Shorts(splat_word(in + r * kInputStep + quad));
          const auto x23 = Shorts(splat_word(in + r * kInputStep + quad + 2));
          LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
            sums[r][v] =
                dot_words(sums[r][v], Ints(x01 + Shorts(w[kTileVectors + v])), Ints(x23 + Shorts(w[v])));
          }
        }
      }
    }
    return sums;
  }

 private:
  const Ints* widened_;
  std::int64_t inputs_;
  Ints pairs_[kTileVectors] = {};
};

LONGREACH_END_ISA
