#pragma once

#include <limits>

#include "kernels/cpu/attention_tile.h"

LONGREACH_BEGIN_ISA

// Fetches blocks into the cache a piece at a time, so that the memory works while the arithmetic does.
class BlockFetcher {
 public:
  BlockFetcher(Blocks blocks, std::int64_t bytes, std::int64_t pieces_each)
      : blocks_(blocks), end_(bytes + 63), piece_(round_up(ceil_div(end_, pieces_each), 64)) {}

  void fetch_piece() {
    if (blocks_.empty()) return;
    for (const std::int64_t end = std::min(at_ + piece_, end_); at_ < end; at_ += 64)
      __builtin_prefetch(blocks_.front().data + at_);
    if (at_ < end_) return;
    at_ = 0;
    blocks_ = blocks_.subspan(1);
  }

 private:
  Blocks blocks_;
  std::int64_t end_;  // A block need not start a line.
  std::int64_t piece_;
  std::int64_t at_ = 0;
};

// Quantised blocks, with products of bytes, which take half the time of 16-bit ones where their sums have 32
// bits. The keys of all the blocks are put on one grid for each channel, so that a query is rounded once for
// the tile. The values keep their codes, and their steps go into the weights.
class ByteTile {
 public:
  // The grids come from all the blocks, even those that some rows cannot see, so that no row's result
  // depends on its batch.
  ByteTile(const TileWork& work, std::byte* room)
      : dim_(work.dim),
        keys_(reinterpret_cast<Ints*>(room)),
        values_(key_panel(kTileBlocks)),
        // Once for each block as it is read, and as each range of rows meets it.
        next_(work.next, block_bytes(dim_, work.type), 1 + ceil_div(work.rows, kTileRows)) {
    work.type == DType::kInt8 ? read<DType::kInt8>(work.blocks) : read<DType::kInt4>(work.blocks);
  }

  template <int Rows>
  void compute_logits(const RowRange& rows, Blocks blocks, Logits& logits) const {
    const QueryPlacer<Rows> placer(rows);
    for (std::size_t first = 0, end = 1; first < blocks.size(); first = end++) {
      while (end < blocks.size() && !starts_page(rows.queries, blocks, end)) ++end;
      alignas(64) float queries[Rows][kMaxHeadDim + 16];
      for (int r = 0; r < Rows; ++r) placer.place(r, blocks[first].index / kPageBlocks, queries[r]);
      Floats peaks[Rows] = {};
      Floats middles[Rows] = {};
      for (std::int64_t c = 0; c < dim_; c += kLanes) {
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const Floats query = load(&queries[r][c]);
          const Floats scaled = query * load(key_steps_ + c);
          middles[r] = fma(query, load(key_middles_ + c), middles[r]);
          peaks[r] = max(peaks[r], abs(scaled));
          store(&queries[r][c], scaled);
        }
      }
      // Lane r is for row r. A NaN reaches the logits through the middles.
      const Floats units = max(max_of_each(peaks) / 127, splat(1e-30F));
      add_products<Rows, Write::kOverwrite>(queries, units, sum_of_each(middles), first, end, logits);

      // Rounding a query moves a logit by about its unit, times the root of dim / 12, times the codes' usual
      // distance of 50 from their middle. Where that is much, what the rounding left has a second pass.
      constexpr float kMostError = 0.06F;
      const Ints is_coarse = units * (50 * std::sqrt(static_cast<float>(dim_) / 12)) > kMostError;
      if (max_of(is_coarse ? keep_first(units, Rows, 0) : Floats{}) > 0)
        add_products<Rows, Write::kAdd>(queries, is_coarse ? units / 250 : Floats{}, Floats{}, first, end,
                                        logits);
    }
  }

  template <int Rows>
  void weigh_values(const RowRange& /*rows*/, Blocks blocks, Logits& logits, TileResult& result) const {
    const std::int64_t keys = std::ssize(blocks) * kBlockTokens;
    Floats totals[Rows];
    Floats middles[Rows];
    Floats peaks[Rows];
    for (int r = 0; r < Rows; ++r) {
      const float peak = result.peak[r];
      Floats total{};
      Floats middle{};
      Floats largest{};
      if (keys % kRunKeys != 0)
        std::fill_n(&logits.at[r][keys], kBlockTokens, -std::numeric_limits<float>::infinity());
      for (std::int64_t first = 0; first < keys; first += kRunKeys) {
        Floats weights[kRunKeys / kLanes];
        LONGREACH_UNROLLED_FOR(int v = 0; v < kRunKeys / kLanes; ++v)
          weights[v] = load(&logits.at[r][first + v * kLanes]) - peak;
        rough_exp_each(weights);
        LONGREACH_UNROLLED_FOR(int v = 0; v < kRunKeys / kLanes; ++v) {
          const std::int64_t key = first + v * kLanes;
          const Floats scaled = weights[v] * load(value_steps_ + key);
          total += weights[v];
          middle = fma(weights[v], load(value_middles_ + key), middle);
          largest = max(largest, scaled);
          store(&logits.at[r][key], scaled);
        }
      }
      totals[r] = total;
      middles[r] = middle;
      peaks[r] = largest;
    }
    const Floats all_totals = sum_of_each(totals);
    std::memcpy(result.total, &all_totals, Rows * sizeof(float));
    const Floats all_middles = sum_of_each(middles);
    const Floats units = max(max_of_each(peaks) / 255, splat(1e-30F));
    const Floats inverses = 1 / units;

    alignas(64) std::uint8_t codes[Rows][kTileKeys];
    for (std::int64_t key = 0; key < keys; key += kRunKeys) {
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        const auto centred = [&](int v) {
          return round_to_ints(fma(load(&logits.at[r][key + v * kLanes]), splat(inverses[r]), splat(-128)));
        };
        store(&codes[r][key], pack_bytes(centred(0), centred(1), centred(2), centred(3)) ^ kSignBits);
      }
    }
    for_each_panel(dim_, [&](std::int64_t channel, auto vectors) {
      constexpr int kVectors = vectors;
      Ints sums[Rows][kVectors] = {};
      accumulate(sums, codes, keys, value_panel(channel));
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        LONGREACH_UNROLLED_FOR(int v = 0; v < kVectors; ++v) {
          store(&result.values[r][channel + v * kLanes],
                fma(to_floats(sums[r][v]), splat(units[r]), splat(all_middles[r])));
        }
      }
    });
  }

 private:
  using Words = std::uint16_t __attribute__((vector_size(sizeof(Ints))));
  static constexpr auto kSignBits = static_cast<std::int32_t>(0x80808080);
  // The weights of so many keys fill a vector. An odd number of blocks is padded to that.
  static constexpr int kRunKeys = sizeof(Ints);
  static_assert(kPanelWidth == kBlockTokens && kRunKeys == 2 * kBlockTokens);

  // e^x for each x up to 0, within 1e-4 of it, which is far finer than a byte. It stops at 2^-64, so that no
  // product with it is subnormal. A NaN is lost here, but reaches the result as its row's peak.
  template <int Count>
  [[gnu::always_inline]] static void rough_exp_each(Floats (&x)[Count]) {
    constexpr float kSeries[] = {0.07706704F, -0.00355613F, 0.47102793F,
                                 0.45546116F};  // 2^(m - 1), for m from 1 to 2.
    constexpr std::int32_t kFraction = (1 << 23) - 1;
    Ints powers[Count];  // Of 2, with the whole part where a float has its exponent.
    Floats mantissas[Count];
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) {
      powers[i] = round_to_ints(max(x[i] * (1.44269504F * 0x1p23F), splat(-64 * 0x1p23F)));
      mantissas[i] = Floats((powers[i] & kFraction) | Ints(splat(1)));
      x[i] = splat(kSeries[0]);
    }
    LONGREACH_UNROLLED_FOR(int term = 1; term < 4; ++term) {
      LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) x[i] = fma(x[i], mantissas[i], splat(kSeries[term]));
    }
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) x[i] = Floats(Ints(x[i]) + (powers[i] & ~kFraction));
  }

  // Keys lie as [block][channel / 4][vector], and values as [panel][token / 4][vector].
  Ints* key_panel(std::size_t b) const { return keys_ + b * dim_ / 4 * kTileVectors; }
  Ints* value_panel(std::int64_t channel) const { return values_ + channel / kLanes * kTileKeys / 4; }

  // What the codes of kLanes rows of a matrix stand for: low + code * step.
  struct Grids {
    Grids(const std::byte* matrix, const CodeLayout& layout, std::int64_t row) {
      const auto unit = load<float>(matrix + layout.unit_offset());
      lows = to_floats(load_words(matrix + layout.bases_offset() + 2 * row)) * unit;
      steps = to_floats(load_words(matrix + layout.steps_offset() + 2 * row)) * unit;
    }
    Floats lows;
    Floats steps;
  };

  template <DType Type>
  void read(Blocks blocks) {
    const CodeLayout layout = key_codes(Type, dim_);
    alignas(64) float inverses[kMaxHeadDim];
    for (std::int64_t c = 0; c < dim_; c += kLanes) {
      Floats low = splat(std::numeric_limits<float>::max());
      Floats high = -low;
      for (const BlockRef& block : blocks) {
        const Grids own(block.data, layout, c);
        low = min(low, own.lows);
        high = max(high, fma(own.steps, splat(layout.top_code()), own.lows));
      }
      // A code to spare at each end takes up the rounding of read_keys.
      const Floats steps = (high - low) / 253;
      store(key_steps_ + c, steps);
      store(key_middles_ + c, (high + low) / 2);
      store(inverses + c, 256 / steps);
    }
    for (std::size_t b = 0; b < blocks.size(); ++b) {
      // The hardware cannot guess where the next block lies.
      const std::byte* next = blocks[std::min(b + 1, blocks.size() - 1)].data;
      next_.fetch_piece();
      read_keys<Type>(blocks[b].data, inverses, next, key_panel(b));
      read_values<Type>(blocks[b].data + values_offset(dim_, Type), next + values_offset(dim_, Type), b);
    }
  }

  // A new code is the upper byte of start + slope * code. The channels of a lane come in the order 0, 2,
  // 1, 3.
  template <DType Type>
  void read_keys(const std::byte* matrix, const float* inverses, const std::byte* next, Ints* to) const {
    const CodeLayout layout = key_codes(Type, dim_);
    constexpr int kQuadLines = bits_of(Type) / 4;
    alignas(64) std::int16_t starts[kMaxHeadDim];
    alignas(64) std::int16_t slopes[kMaxHeadDim];
    for (std::int64_t c = 0; c < layout.rows; c += kLanes) {
      const Grids own(matrix, layout, c);
      const Floats half = splat(layout.top_code() / 2.0F);
      const Ints slope = round_to_ints(own.steps * load(inverses + c));
      // The line is exact at the block's middle code.
      const Floats middle = (fma(own.steps, half, own.lows) - load(key_middles_ + c)) * load(inverses + c);
      store_words(slopes + c, slope);
      store_words(starts + c, round_to_ints(fma(to_floats(slope), -half, middle + 128.0F * 256)) << 16 >> 16);
    }
    const auto pairs = [&](std::int64_t c, int v) {
      auto codes = Words(load_byte_pairs(matrix + layout.code_offset(c, v * kLanes)));
      if constexpr (Type == DType::kInt4) codes = layout.code_shift(c) > 0 ? codes >> 4 : codes & 15;
      return Words(splat_word(starts + c)) + Words(splat_word(slopes + c)) * codes;
    };
    for (std::int64_t quad = 0; quad < layout.rows / 4; ++quad) {
      LONGREACH_UNROLLED_FOR(int line = 0; line < kQuadLines; ++line)
        __builtin_prefetch(next + layout.code_offset(4 * quad, 0) + line * 64);
      LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
        *to++ = Ints(pairs(4 * quad, v) >> 8 | (pairs(4 * quad + 2, v) & 0xFF00));
    }
  }

  // As signed bytes. Those of int4 are times 16.
  template <DType Type>
  void read_values(const std::byte* matrix, const std::byte* next, std::size_t b) {
    const CodeLayout layout = value_codes(Type, dim_);
    constexpr float kCodes = 1 << bits_of(Type);
    for (std::int64_t at = layout.steps_offset(); at < layout.bytes() + 63; at += 64)
      __builtin_prefetch(next + at);
    LONGREACH_UNROLLED_FOR(std::int64_t token = 0; token < kBlockTokens; token += kLanes) {
      const Grids own(matrix, layout, token);
      store(value_steps_ + b * kBlockTokens + token, own.steps * (kCodes / 256));
      store(value_middles_ + b * kBlockTokens + token, fma(own.steps, splat(kCodes / 2), own.lows));
    }
    for (std::int64_t c = 0; c < layout.cols; c += kLanes) {
      Ints* const to = value_panel(c / kPanelWidth * kPanelWidth) + b * kBlockTokens / 4 * kTileVectors +
                       c % kPanelWidth / kLanes;
      LONGREACH_UNROLLED_FOR(int quad = 0; quad < kBlockTokens / 4; ++quad) {
        __builtin_prefetch(next + (c * kBlockTokens + quad * 64) * bits_of(Type) / 8);
        const Ints first = load_words(matrix + layout.code_offset(4 * quad, c));
        const Ints codes = Type == DType::kInt8
                               ? (first & 0xFFFF) | load_words(matrix + layout.code_offset(4 * quad + 2, c))
                                                        << 16
                               : (first & 0x0F0F) << 4 | (first & 0xF0F0) << 16;
        to[quad * kTileVectors] = codes ^ kSignBits;
      }
    }
  }

  // Rounds the queries to their `units`, and leaves the rest in them. The logits of the blocks from `first`
  // to `end` get their products with the keys less their middles, plus `offsets`. A unit of 0 adds nothing.
  template <int Rows, Write How, std::size_t Stride>
  void add_products(float (&queries)[Rows][Stride], Floats units, Floats offsets, std::size_t first,
                    std::size_t end, Logits& logits) const {
    alignas(64) std::int8_t codes[Rows][kMaxHeadDim + 64];
    const Floats inverses = units > 0 ? 1 / units : Floats{};
    Floats sums[Rows] = {};
    for (std::int64_t c = 0; c < dim_; c += kLanes) {
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        const Floats query = load(&queries[r][c]);
        const Ints own = round_to_ints(query * inverses[r]);
        store_bytes(&codes[r][c], ((lane_indices() + 1) & 2) != 0 ? swap_lanes<3>(own) : own);
        store(&queries[r][c], fma(to_floats(own), splat(-units[r]), query));
        sums[r] += to_floats(own);
      }
    }
    // In memory, from where a lane is spread without a shuffle.
    alignas(64) float row_units[kLanes];
    alignas(64) float row_offsets[kLanes];
    store(row_units, units);
    store(row_offsets, fma(sum_of_each(sums) * -127.5F, units, offsets));
    for (std::size_t b = first; b < end; ++b) {
      next_.fetch_piece();
      Ints products[Rows][kTileVectors] = {};
      accumulate(products, codes, dim_, key_panel(b));
      asm("" : "+m"(row_units), "+m"(row_offsets));
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
          float* const at = &logits.at[r][b * kBlockTokens + v * kLanes];
          const Floats own = fma(to_floats(products[r][v]), splat(row_units[r]), splat(row_offsets[r]));
          store(at, How == Write::kAdd ? load(at) + own : own);
        }
      }
    }
  }

  // sums += a * b, over `depth` columns of `a`. The bytes of one are signed, and those of the other are not.
  template <int Rows, int Vectors, class Byte, std::size_t Stride>
  [[gnu::always_inline]] static void accumulate(Ints (&sums)[Rows][Vectors], const Byte (&a)[Rows][Stride],
                                                std::int64_t depth, const Ints* b) {
    for (std::int64_t first = 0; first < depth; first += kHeadDimStep) {
      LONGREACH_UNROLLED_FOR(int k = 0; k < kHeadDimStep; k += 4, b += kTileVectors) {
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const Ints x = splat_word(&a[r][first + k]);
          LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v)
            sums[r][v] =
                std::is_signed_v<Byte> ? dot_bytes(sums[r][v], b[v], x) : dot_bytes(sums[r][v], x, b[v]);
        }
      }
    }
  }

  // A key is its channel's middle + (code - 127.5) * step, and a value its token's middle + code * step.
  alignas(64) float key_steps_[kMaxHeadDim];
  alignas(64) float key_middles_[kMaxHeadDim];
  alignas(64) float value_steps_[kTileKeys] = {};
  alignas(64) float value_middles_[kTileKeys] = {};
  std::int64_t dim_;
  Ints* keys_;
  Ints* values_;
  mutable BlockFetcher next_;
};

constexpr std::int64_t tile_room_bytes(std::int64_t dim) {
  return kTileKeys * (dim + round_up(dim, kPanelWidth));
}

template <class Body>
void with_quantized_tile(const TileWork& work, std::byte* room, const Body& body) {
  body(ByteTile(work, room));
}

LONGREACH_END_ISA
