#pragma once

#include "kernels/cpu/attention_tile.h"

// Two ways to read the quantised blocks of a tile as 16-bit numbers.
LONGREACH_BEGIN_ISA

// The keys or the values of a quantised block, as whole numbers of their unit.
template <DType Type>
struct CodedMatrix {
  // Rows `row` and `row + 1` of kLanes columns, in the two halves of each lane.
  [[gnu::always_inline]] Ints pairs(std::int64_t row, std::int64_t col) const {
    using Words = std::uint16_t __attribute__((vector_size(sizeof(Ints))));
    const CodeLayout layout{Type, rows, cols};
    auto codes = Words(load_byte_pairs(data + layout.code_offset(row, col)));
    if constexpr (Type == DType::kInt4) codes = layout.code_shift(row) > 0 ? codes >> 4 : codes & 15;
    return Ints(Words(splat_word(data + layout.bases_offset() + 2 * row)) +
                Words(splat_word(data + layout.steps_offset() + 2 * row)) * codes);
  }

  const std::byte* data;
  std::int64_t rows;
  std::int64_t cols;
};

// Reads blocks where they lie, which is the faster for rows that pass over them once.
template <DType Type>
class BlocksInPlace {
 public:
  BlocksInPlace(Blocks blocks, std::int64_t dim) : blocks_(blocks), dim_(dim) {}

  // Both return a function of a row, and of a vector of the panel that starts at `col`.
  auto keys(std::size_t b, std::int64_t col) const {
    // The hardware cannot guess where the next block lies. Each row of each panel of keys fetches twice its
    // own size of that, which leaves only as much as the bases and steps take.
    constexpr std::int64_t kRowBytes = kPanelWidth * bits_of(Type) / 4;
    const std::byte* next = blocks_[std::min(b + 1, blocks_.size() - 1)].data;
    if (col == 0) {
      for (std::int64_t at = 2 * key_codes(Type, dim_).steps_offset(); at < block_bytes(dim_, Type); at += 64)
        __builtin_prefetch(next + at, 0, 2);
    }
    return [matrix = CodedMatrix<Type>{blocks_[b].data, dim_, kBlockTokens}, col,
            ahead = next + col / kPanelWidth * kRowBytes * dim_](std::int64_t row, int v) {
      if (v * 64 < 2 * kRowBytes) __builtin_prefetch(ahead + row * kRowBytes + v * 64, 0, 2);
      return matrix.pairs(row, col + v * kLanes);
    };
  }
  auto values(std::size_t b, std::int64_t col) const {
    return [matrix = CodedMatrix<Type>{blocks_[b].data + values_offset(dim_, Type), kBlockTokens, dim_}, col](
               std::int64_t row, int v) { return matrix.pairs(row, col + v * kLanes); };
  }

 private:
  Blocks blocks_;
  std::int64_t dim_;
};

// The same, from a copy in 16 bits, for more rows. It lies as [panel][row / 2][vector].
class WidenedBlocks {
  static auto reader(const Ints* panel) {
    return [panel](std::int64_t row, int v) { return panel[row / 2 * kTileVectors + v]; };
  }

 public:
  static constexpr std::int64_t room_bytes(std::int64_t dim) {
    return kTileKeys * (dim + round_up(dim, kPanelWidth)) * 2;
  }

  template <DType Type>
  WidenedBlocks(const BlocksInPlace<Type>& source, std::size_t blocks, std::int64_t dim, std::byte* room)
      : dim_(dim), room_(reinterpret_cast<Ints*>(room)) {
    const auto copy = [](const auto& read, std::int64_t rows, int vectors, Ints* to) {
      for (std::int64_t row = 0; row < rows; row += 2, to += kTileVectors) {
        LONGREACH_UNROLLED_FOR(int v = 0; v < vectors; ++v) to[v] = read(row, v);
      }
    };
    for (std::size_t b = 0; b < blocks; ++b) {
      for (std::int64_t col = 0; col < kBlockTokens; col += kPanelWidth)
        copy(source.keys(b, col), dim, kTileVectors, key_panel(b, col));
      for_each_panel(dim, [&](std::int64_t col, int vectors) {
        copy(source.values(b, col), kBlockTokens, vectors, value_panel(b, col));
      });
    }
  }

  auto keys(std::size_t b, std::int64_t col) const { return reader(key_panel(b, col)); }
  auto values(std::size_t b, std::int64_t col) const { return reader(value_panel(b, col)); }

 private:
  static constexpr std::int64_t kVectorElements = 2 * kLanes;

  Ints* key_panel(std::size_t b, std::int64_t col) const {
    return room_ + (b * kBlockTokens + col) * dim_ / kVectorElements;
  }
  Ints* value_panel(std::size_t b, std::int64_t col) const {
    return room_ + ((dim_ + col) * kTileKeys + b * kBlockTokens * kPanelWidth) / kVectorElements;
  }

  std::int64_t dim_;
  Ints* room_;
};

LONGREACH_END_ISA
