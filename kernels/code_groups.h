#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "kernels/half.h"
#include "kernels/tensor.h"

// Weights in a checkpoint's own codes, as GGUF, MXFP4 and AWQ have them. A row is cut into groups of 32
// inputs, and a weight is (code - zero) * step. Devices keep every code as it is, and the grids in float16.
//
// A group's codes lie in one 32-bit word for each bit of a code: first their low bits, and then any others. A
// *quad* is four neighbouring inputs, which have the same bits of a word's four bytes.
namespace longreach::kernels {

inline constexpr std::int64_t kCodeGroupInputs = 32;
inline constexpr int kCodeGroupQuads = kCodeGroupInputs / 4;

// What MXFP4's codes stand for, in halves, plus 16: those of 0 to 7, and then their negatives.
inline constexpr std::uint64_t kMxfp4Positive = 0x1C'18'16'14'13'12'11'10;
inline constexpr std::uint64_t kMxfp4Negative = 0x04'08'0A'0C'0D'0E'0F'10;

// Some of the bits of a group's codes.
struct BitPlane {
  constexpr int word(int quad) const { return first_word + quad * bits / 8; }
  constexpr int shift(int quad) const { return quad * bits % 8; }
  constexpr std::uint32_t mask() const { return 0x01010101U * ((1U << bits) - 1); }

  int bits;
  int first_word;
};

struct CodeFormat {
  explicit constexpr CodeFormat(DType type)
      : bits(static_cast<int>(bits_of(type))),
        low{bits < 4   ? 2
            : bits < 8 ? 4
                       : 8,
            0},
        high{bits - low.bits, low.bits},
        grids(type == DType::kQ2 || type == DType::kQ3 || type == DType::kQ6 ? 2 : 1),
        has_zeros(type == DType::kQ2 || type == DType::kQ4Zero || type == DType::kQ5Zero),
        is_mxfp4(type == DType::kMxfp4),
        centre(is_mxfp4 ? 16 : 1 << (bits - 1)) {}

  // Of a group's steps and zeros together.
  constexpr int halves() const { return grids * (has_zeros ? 2 : 1); }
  constexpr int bytes() const { return 4 * bits + 2 * halves(); }
  // What the zero is taken from.
  constexpr int level(unsigned code) const {
    return static_cast<int>(is_mxfp4 ? (code < 8 ? kMxfp4Positive : kMxfp4Negative) >> code % 8 * 8 & 0xFF
                                     : code);
  }

  int bits;
  BitPlane low;
  BitPlane high;
  int grids;       // In a group: one, or one for each half.
  bool has_zeros;  // Otherwise each is `centre`.
  bool is_mxfp4;
  int centre;
};

// A group on its way from a checkpoint. A format with one grid has it twice.
struct CodeGroup {
  float weight(const CodeFormat& format, std::int64_t input) const {
    const CodeGrid& grid = grids[input / (kCodeGroupInputs / 2)];
    return (static_cast<float>(format.level(codes[input])) - grid.zero) * grid.step;
  }

  std::array<std::uint8_t, kCodeGroupInputs> codes;
  std::array<CodeGrid, 2> grids;
};

// The same as a device holds it. A format uses the first of each array.
struct PackedGroup {
  PackedGroup() = default;
  [[gnu::always_inline]] PackedGroup(const CodeFormat& format, const CodeGroup& group) {
    const auto quads = std::bit_cast<std::array<std::uint32_t, kCodeGroupQuads>>(group.codes);
    const auto& [low, high] = std::pair(format.low, format.high);
    for (int quad = 0; quad < kCodeGroupQuads; ++quad) {
      words[low.word(quad)] |= (quads[quad] & low.mask()) << low.shift(quad);
      if (high.bits > 0)
        words[high.word(quad)] |= (quads[quad] >> low.bits & high.mask()) << high.shift(quad);
    }
    for (int i = 0; i < format.grids; ++i) {
      halves[i] = to_half(group.grids[i].step);
      if (format.has_zeros) halves[format.grids + i] = to_half(group.grids[i].zero);
    }
  }

  CodeGroup unpack(const CodeFormat& format) const {
    std::array<std::uint32_t, kCodeGroupQuads> quads;
    const auto& [low, high] = std::pair(format.low, format.high);
    for (int quad = 0; quad < kCodeGroupQuads; ++quad) {
      quads[quad] = words[low.word(quad)] >> low.shift(quad) & low.mask();
      if (high.bits > 0)
        quads[quad] |= (words[high.word(quad)] >> high.shift(quad) & high.mask()) << low.bits;
    }
    const auto grid = [&](int i) {
      return CodeGrid{from_half(halves[i]), format.has_zeros ? from_half(halves[format.grids + i])
                                                             : static_cast<float>(format.centre)};
    };
    return {std::bit_cast<decltype(CodeGroup::codes)>(quads), {grid(0), grid(format.grids - 1)}};
  }

  std::array<std::uint32_t, 8> words{};
  std::array<Half, 4> halves{};  // The steps, and then any zeros.
};

// Calls body(type) with a constant, for a type that is grouped.
template <DType Type = DType::kQ2, class Body>
void with_grouped_type(DType type, const Body& body) {
  if constexpr (Type != DType::kMxfp4) {
    if (type != Type) return with_grouped_type<static_cast<DType>(static_cast<int>(Type) + 1)>(type, body);
  }
  body(std::integral_constant<DType, Type>());
}

}  // namespace longreach::kernels
