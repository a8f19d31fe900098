#include "kernels/cpu/device.h"
#include "kernels/reference/block_codes.h"

LONGREACH_BEGIN_ISA
namespace {

using reference::HeadVector;

void quantize_matrix(MatrixView<const Half> in, const CodeLayout& layout, std::byte* out) {
  HeadVector lows{};
  HeadVector highs{};
  for (std::int64_t row = 0; row < in.rows; ++row) {
    Floats low = load_halves(in.row(row));
    Floats high = low;
    for (std::int64_t col = kLanes; col < in.cols; col += kLanes) {
      low = min(low, load_halves(in.row(row) + col));
      high = max(high, load_halves(in.row(row) + col));
    }
    lows[row] = -max_of(-low);
    highs[row] = max_of(high);
  }
  const reference::RowCoders coders = reference::write_grids(lows, highs, layout, out);

  // A column's codes for this many rows share 16 bits.
  const std::int64_t word_rows = 16 / bits_of(layout.type);
  for (std::int64_t first = 0; first < in.rows; first += word_rows) {
    for (std::int64_t col = 0; col < in.cols; col += kLanes) {
      Ints words{};
      for (std::int64_t row = first; row < first + word_rows; ++row) {
        const Floats codes = load_halves(in.row(row) + col) * coders[row].slope + coders[row].offset;
        words |= __builtin_convertvector(codes, Ints)
                 << (static_cast<int>(row & 1) * 8 + layout.code_shift(row));
      }
      store_words(reinterpret_cast<std::int16_t*>(out + layout.code_offset(first, col)), words << 16 >> 16);
    }
  }
}

}  // namespace

void CpuDevice::store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                         std::int64_t offset, std::byte* blocks) {
  const std::int64_t dim = heads.dim;
  const std::int64_t first_block = offset / kBlockTokens;
  // The keys of a block share lines of the cache, so each block goes to one thread.
  const auto store_block = [&](std::int64_t head, std::int64_t index) {
    std::byte* block = block_of(blocks, head, index * kBlockTokens, dim);
    const std::int64_t begin = std::max<std::int64_t>(index * kBlockTokens - offset, 0);
    const std::int64_t end = std::min((index + 1) * kBlockTokens - offset, keys.rows);
    Half halves[kBlockTokens][kMaxHeadDim];
    for (std::int64_t row = begin; row < end; ++row) {
      HeadVector key;
      reference::rotate(keys.row(row) + head * dim, rope.by_token.row(offset + row), dim, key.data());
      const std::int64_t token = (offset + row) % kBlockTokens;
      const std::int64_t ahead = std::min(row + 4, keys.rows - 1);
      for (std::int64_t c = 0; c < dim; c += kLanes) {
        __builtin_prefetch(keys.row(ahead) + head * dim + c);
        __builtin_prefetch(values.row(ahead) + head * dim + c);
        store_halves(halves[token] + c, load(&key[c]));
        store_halves(reference::block_values(block, dim).row(token) + c,
                     load(values.row(row) + head * dim + c));
      }
    }
    const std::int64_t first = (offset + begin) % kBlockTokens;
    for (std::int64_t c = 0; c < dim; ++c) {
      Half* const to = reference::block_keys(block, dim).row(c);
      LONGREACH_UNROLLED_FOR(std::int64_t token = first; token < first + end - begin; ++token)
        to[token] = halves[token][c];
    }
  };
  pool_.for_ranges((ceil_div(offset + keys.rows, kBlockTokens) - first_block) * heads.kv_heads,
                   ceil_div(kBlockTokens, std::max<std::int64_t>(keys.rows, 1)),
                   [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                     for (std::int64_t i = begin; i < end; ++i)
                       store_block(i % heads.kv_heads, first_block + i / heads.kv_heads);
                   });
}

void CpuDevice::quantize_blocks(const std::byte* blocks, const HeadShape& heads, DType type, std::byte* out) {
  pool_.for_each(heads.kv_heads * kPageBlocks, [&](std::int64_t block, int /*thread*/) {
    reference::quantize_block(blocks, block, heads.dim, type, out, quantize_matrix);
  });
}

LONGREACH_END_ISA
