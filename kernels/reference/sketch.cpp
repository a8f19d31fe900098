#include "kernels/reference/sketch.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>

#include "kernels/reference/device.h"
#include "kernels/reference/head.h"

namespace longreach::kernels::reference {
namespace {

void encode_key(HeadVector key, std::int64_t dim, std::int64_t offset, const SketchView& sketch) {
  for (std::int64_t c = 0; c < dim; ++c) key[c] -= sketch.mean()[c];
  scramble(key.data(), dim);
  const float squares = std::inner_product(key.begin(), key.begin() + dim, key.begin(), 0.0F);
  const float step = kCodeStep * std::sqrt(squares / static_cast<float>(dim));
  const MatrixView<std::uint32_t> words = sketch.codes(offset / kBlockTokens);
  float agreement = 0;
  for (std::int64_t c = 0; c < dim; ++c) {
    const std::uint32_t code = (key[c] >= -step ? 1 : 0) + (key[c] >= 0 ? 1 : 0) + (key[c] >= step ? 1 : 0);
    words.row(c / kWordChannels)[offset % kBlockTokens] |= code << code_shift(c);
    agreement += key[c] * (static_cast<float>(code) - kCodeCentre);
  }
  // This scale, and not the step, makes the estimate of a dot product unbiased.
  sketch.scales()[offset] = to_half(agreement > 0 ? squares / agreement : 0);
}

float best_estimate(const HeadVector& scrambled, std::int64_t dim, const SketchView& sketch,
                    std::int64_t block) {
  float best = std::numeric_limits<float>::lowest();
  for (std::int64_t token = 0; token < kBlockTokens; ++token) {
    float dot = 0;
    for (std::int64_t c = 0; c < dim; ++c) {
      const std::uint32_t code = (sketch.codes(block).row(c / kWordChannels)[token] >> code_shift(c)) & 3U;
      dot += scrambled[c] * (static_cast<float>(code) - kCodeCentre);
    }
    best = std::max(best, dot * from_half(sketch.scales()[block * kBlockTokens + token]));
  }
  return best;
}

}  // namespace

void ReferenceDevice::sketch(const std::byte* blocks, const HeadShape& heads, std::byte* sketches) {
  const std::int64_t dim = heads.dim;
  std::memset(sketches, 0, heads.kv_heads * sketch_bytes(dim));
  pool_.for_each(heads.kv_heads, [&](std::int64_t head, int /*thread*/) {
    const auto key_at = [&](std::int64_t offset) {
      const MatrixView<const Half> keys = block_keys(block_of(blocks, head, offset, dim), dim);
      HeadVector key{};
      for (std::int64_t c = 0; c < dim; ++c) key[c] = from_half(keys.row(c)[offset % kBlockTokens]);
      return key;
    };
    const SketchView sketch(sketches, head, dim);
    for (std::int64_t offset = 0; offset < kPageTokens; ++offset) {
      const HeadVector key = key_at(offset);
      for (std::int64_t c = 0; c < dim; ++c) sketch.mean()[c] += key[c] / kPageTokens;
    }
    for (std::int64_t offset = 0; offset < kPageTokens; ++offset)
      encode_key(key_at(offset), dim, offset, sketch);
  });
}

void ReferenceDevice::score_blocks(const Queries& queries, const SketchRun& sketches, Matrix scores) {
  const std::int64_t dim = queries.heads.dim;
  pool_.for_each(scores.rows, [&](std::int64_t task, int /*thread*/) {
    const std::int64_t head = task / queries.rows.rows;
    std::int64_t page = sketches.first_page;
    for (const std::byte* layer : sketches.pages) {
      const SketchView sketch(layer, head / queries.heads.group(), dim);
      HeadVector query;
      place_query(queries, task % queries.rows.rows, head, page, query.data());
      const float shared = std::inner_product(query.begin(), query.begin() + dim, sketch.mean(), 0.0F);
      scramble(query.data(), dim);
      for (std::int64_t block = 0; block < kPageBlocks; ++block) {
        scores.row(task)[page * kPageBlocks + block] = shared + best_estimate(query, dim, sketch, block);
      }
      ++page;
    }
  });
}

}  // namespace longreach::kernels::reference
