#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/cpu/device.h"

// The inner loops of the matrix product, one for each format of weights. A format has:
//   Input     a step of one row of activations, converted. A tile of rows lies as [step][kRows];
//   kStep     the inputs in a step;
//   kRows     the rows of a whole tile, and kPanels the panels that it can meet at once;
//   kPassRows the most rows that one pass over a panel can take, of one tile or two;
//   prepare   which converts the step of a tile that starts at some column;
//   product   which multiplies a tile by panels, adding each row's steps strictly in order. It calls
//             prefetch(step) before each, since many prefetches at once would stall it. If
//             Prefetch::kStreams, no other tile meets the panels, and it must fetch them itself.
LONGREACH_BEGIN_ISA

using reference::kInputStep;

template <int Rows>
using Tile = Floats[Rows][kTileVectors];
template <int Rows, int Count>
using Tiles = Tile<Rows>[Count];
template <int Count>
using Panels = std::array<const std::byte*, Count>;

// Sums grow in a local array and are copied at the end. The compiler could not keep the result itself in
// registers, as the loads of weights might alias it.
template <int Rows>
[[gnu::always_inline]] inline void copy_tile(const Tile<Rows>& from, Tile<Rows>& to) {
  LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
    LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) to[r][v] = from[r][v];
  }
}

// Weights are used once while decoding, and the hardware's prefetcher stops at each 4 KiB.
inline void prefetch_weights(const std::byte* at, std::int64_t bytes) {
  constexpr std::int64_t kAhead = 4096;
  LONGREACH_UNROLLED_FOR(std::int64_t line = 0; line < bytes; line += 64)
    __builtin_prefetch(at + kAhead + line);
}

// Weights in a floating-point type, widened to float32 as they are loaded.
template <DType Type>
struct FloatFormat {
  static constexpr std::int64_t kStep = kInputStep;
  static constexpr int kRows = kTileRows;
  static constexpr int kPanels = 1;
  static constexpr int kPassRows = kRows;
  struct Input {
    float at[kStep];
  };

  static void prepare(const ConstMatrix& rows, std::int64_t col, bool /*rotated*/, Input* to) {
    for (std::int64_t r = 0; r < rows.rows; ++r) {
      for (std::int64_t k = 0; k < kStep; k += kLanes)
        store(to[r].at + k, load_some(rows.row(r) + col + k, rows.cols - col - k));
    }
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

  template <int Rows, int Count, class Prefetch>
  static void product(const Input* in, Panels<Count> panels, std::int64_t steps, Tiles<Rows, Count>& out,
                      Prefetch prefetch) {
    auto [panel] = panels;
    constexpr std::int64_t kPairBytes = 2 * kPanelWidth * size_of(Type);
    Tile<Rows> sums = {};
    for (std::int64_t step = 0; step < steps; ++step, in += kRows) {
      prefetch(step);
      for (int pair = 0; pair < kStep; pair += 2, panel += kPairBytes) {
        prefetch_weights(panel, kPairBytes);
        LONGREACH_UNROLLED_FOR(int k = 0; k < 2; ++k) {
          const Floats w[] = {weights(panel, k, 0), weights(panel, k, 1)};
          LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
            const Floats x = splat(in[r].at[pair + k]);
            LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) sums[r][v] = fma(x, w[v], sums[r][v]);
          }
        }
      }
    }
    copy_tile<Rows>(sums, out[0]);
  }
};

#ifdef LONGREACH_BFLOAT_DOT
// bfloat16 weights, with activations rounded to the same type.
struct BFloatFormat {
  static constexpr std::int64_t kStep = kInputStep;
  static constexpr int kRows = kTileRows;
  static constexpr int kPanels = 1;
  static constexpr int kPassRows = kRows;
  struct Input {
    std::int16_t at[kStep];
  };

  static void prepare(const ConstMatrix& rows, std::int64_t col, bool /*rotated*/, Input* to) {
    for (std::int64_t r = 0; r < rows.rows; ++r) {
      for (std::int64_t k = 0; k < kStep; k += kLanes) {
        const Floats x = load_some(rows.row(r) + col + k, rows.cols - col - k);
        const Ints bits = abs(x) < __builtin_inff() ? Ints(x) : Ints{} + 0x7FC00000;
        store_words(to[r].at + k, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
      }
    }
  }

  template <int Rows, int Count, class Prefetch>
  static void product(const Input* in, Panels<Count> panels, std::int64_t steps, Tiles<Rows, Count>& out,
                      Prefetch prefetch) {
    auto [panel] = panels;
    Tile<Rows> sums = {};
    for (std::int64_t step = 0; step < steps; ++step, in += kRows) {
      prefetch(step);
      prefetch_weights(panel, kStep * kPanelWidth * 2);
      LONGREACH_UNROLLED_FOR(int pair = 0; pair < kStep; pair += 2, panel += kTileVectors * sizeof(Ints)) {
        const Ints w[] = {load<Ints>(panel), load<Ints>(panel + sizeof(Ints))};
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const Ints x = splat_word(in[r].at + pair);
          LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
            sums[r][v] = dot_bfloats(sums[r][v], x, w[v]);
        }
      }
    }
    copy_tile<Rows>(sums, out[0]);
  }
};
#endif

LONGREACH_END_ISA
