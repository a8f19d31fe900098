#include <algorithm>

#include "kernels/reference/block_codes.h"
#include "kernels/reference/device.h"

namespace longreach::kernels::reference {
namespace {

void quantize_matrix(MatrixView<const Half> in, const CodeLayout& layout, std::byte* out) {
  HeadVector lows{};
  HeadVector highs{};
  for (std::int64_t row = 0; row < in.rows; ++row) {
    const auto [low, high] = std::ranges::minmax(std::span(in.row(row), in.cols), {}, from_half);
    lows[row] = from_half(low);
    highs[row] = from_half(high);
  }
  const RowCoders coders = write_grids(lows, highs, layout, out);
  std::fill_n(out, layout.steps_offset(), std::byte{});
  for (std::int64_t row = 0; row < in.rows; ++row) {
    for (std::int64_t col = 0; col < in.cols; ++col) {
      const auto code =
          static_cast<int>(from_half(in.row(row)[col]) * coders[row].slope + coders[row].offset);
      out[layout.code_offset(row, col)] |= static_cast<std::byte>(code << layout.code_shift(row));
    }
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
  pool_.for_each(heads.kv_heads * kPageBlocks, [&](std::int64_t block, int /*thread*/) {
    quantize_block(blocks, block, heads.dim, type, out, quantize_matrix);
  });
}

}  // namespace longreach::kernels::reference
