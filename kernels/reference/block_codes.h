#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/reference/head.h"

// What the plain and the vector quantiser of blocks share.
namespace longreach::kernels::reference {

// The code of x is the whole part of x * slope + offset.
struct RowCoder {
  float slope;
  float offset;
};
using RowCoders = std::array<RowCoder, kMaxHeadDim>;

// Writes the unit, bases and steps of a matrix whose rows have these least and greatest elements.
inline RowCoders write_grids(const HeadVector& lows, const HeadVector& highs, const CodeLayout& layout,
                             std::byte* out) {
  float largest = 0x1p-24F;
  for (std::int64_t row = 0; row < layout.rows; ++row) largest = std::max({largest, -lows[row], highs[row]});
  const float unit = largest / CodeLayout::kLargest;
  std::fill(out + layout.unit_offset(), out + layout.bytes(), std::byte{});
  std::memcpy(out + layout.unit_offset(), &unit, sizeof unit);

  RowCoders coders;
  for (std::int64_t row = 0; row < layout.rows; ++row) {
    const float base = std::floor(lows[row] / unit);
    const float step = std::floor((highs[row] / unit - base) / static_cast<float>(layout.top_code())) + 1;
    reinterpret_cast<std::int16_t*>(out + layout.bases_offset())[row] = static_cast<std::int16_t>(base);
    reinterpret_cast<std::int16_t*>(out + layout.steps_offset())[row] = static_cast<std::int16_t>(step);
    coders[row] = {1 / (unit * step), 0.5F - base / step};
  }
  return coders;
}

// Calls quantize(matrix, layout, out) for the keys and for the values of one of a page's blocks.
template <class Quantize>
void quantize_block(const std::byte* blocks, std::int64_t block, std::int64_t dim, DType type, std::byte* out,
                    const Quantize& quantize) {
  const std::byte* from = blocks + block * block_bytes(dim);
  std::byte* to = out + block * block_bytes(dim, type);
  quantize(block_keys(from, dim), key_codes(type, dim), to);
  quantize(block_values(from, dim), value_codes(type, dim), to + values_offset(dim, type));
}

}  // namespace longreach::kernels::reference
