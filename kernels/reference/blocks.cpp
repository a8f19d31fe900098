#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/reference/device.h"
#include "kernels/reference/head.h"

namespace longreach::kernels::reference {
namespace {

// The bits of a float16 as a number that orders as the float16 does, and back.
std::int16_t ordered(std::int16_t bits) { return static_cast<std::int16_t>(bits ^ (bits >> 15 & 0x7FFF)); }

// `out` holds zeros.
void quantize_matrix(MatrixView<const Half> in, const CodeLayout& layout, std::byte* out) {
  HeadVector lows;
  HeadVector highs;
  float largest = 0x1p-24F;
  for (std::int64_t row = 0; row < in.rows; ++row) {
    std::int16_t low = INT16_MAX;
    std::int16_t high = INT16_MIN;
    for (const Half bits : std::span(in.row(row), in.cols)) {
      low = std::min(low, ordered(static_cast<std::int16_t>(bits)));
      high = std::max(high, ordered(static_cast<std::int16_t>(bits)));
    }
    lows[row] = from_half(ordered(low));
    highs[row] = from_half(ordered(high));
    largest = std::max({largest, -lows[row], highs[row]});
  }
  const float unit = largest / CodeLayout::kLargest;
  std::memcpy(out + layout.unit_offset(), &unit, sizeof unit);

  for (std::int64_t row = 0; row < in.rows; ++row) {
    const float base = std::floor(lows[row] / unit);
    const float step = std::floor((highs[row] / unit - base) / static_cast<float>(layout.top_code())) + 1;
    reinterpret_cast<std::int16_t*>(out + layout.bases_offset())[row] = static_cast<std::int16_t>(base);
    reinterpret_cast<std::int16_t*>(out + layout.steps_offset())[row] = static_cast<std::int16_t>(step);
    const float slope = 1 / (unit * step);
    const float offset = 0.5F - base / step;
    const Half* from = in.row(row);
    std::int32_t codes[kMaxHeadDim];
    for (std::int64_t col = 0; col < in.cols; ++col)
      codes[col] = static_cast<std::int32_t>(from_half(from[col]) * slope + offset) << layout.code_shift(row);
    std::byte* to = out + layout.code_offset(row, 0);
    for (std::int64_t col = 0; col < in.cols; ++col) to[2 * col] |= static_cast<std::byte>(codes[col]);
  }
}

}  // namespace

void ReferenceDevice::store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                               std::int64_t offset, std::byte* blocks) {
  const std::int64_t dim = heads.dim;
  for (std::int64_t head = 0; head < heads.kv_heads; ++head) {
    for (std::int64_t row = 0; row < keys.rows; ++row) {
      HeadVector key;
      rotate(keys.row(row) + head * dim, rope.by_token.row(offset + row), dim, key.data());
      std::byte* block = block_of(blocks, head, offset + row, dim);
      const std::int64_t token = (offset + row) % kBlockTokens;
      for (std::int64_t c = 0; c < dim; ++c) {
        block_keys(block, dim).row(c)[token] = to_half(key[c]);
        block_values(block, dim).row(token)[c] = to_half(values.row(row)[head * dim + c]);
      }
    }
  }
}

void ReferenceDevice::quantize_blocks(const std::byte* blocks, const HeadShape& heads, DType type,
                                      std::byte* out) {
  const std::int64_t dim = heads.dim;
  pool_.for_each(heads.kv_heads * kPageBlocks, [&](std::int64_t block, int /*thread*/) {
    const std::byte* from = blocks + block * block_bytes(dim);
    std::byte* to = out + block * block_bytes(dim, type);
    std::fill_n(to, block_bytes(dim, type), std::byte{});
    quantize_matrix(block_keys(from, dim), key_codes(type, dim), to);
    quantize_matrix(block_values(from, dim), value_codes(type, dim), to + values_offset(dim, type));
  });
}

}  // namespace longreach::kernels::reference
