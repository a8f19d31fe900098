#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/reference/device.h"
#include "kernels/reference/head.h"

namespace longreach::kernels::reference {
namespace {

// Calls visit(token, logit) for each key of `block` that the query may see.
template <class Visit>
void for_each_logit(const Queries& queries, std::int64_t row, std::int64_t head, const BlockRef& block,
                    const Visit& visit) {
  const std::int64_t dim = queries.heads.dim;
  HeadVector query;
  place_query(queries, row, head, block.index / kPageBlocks, query.data());
  const MatrixView<const Half> keys = block_keys(block.data, dim);
  const std::int64_t position = queries.position(row);
  const std::int64_t end = visible_keys(block, position);
  for (std::int64_t token = passed_keys(queries, block, position); token < end; ++token) {
    float logit = 0;
    for (std::int64_t c = 0; c < dim; ++c) logit += query[c] * from_half(keys.row(c)[token]);
    visit(token, logit);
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

void ReferenceDevice::reset(const PartialAttention& state) {
  for (std::int64_t row = 0; row < state.values.rows; ++row) {
    std::fill_n(state.values.row(row), state.values.cols, 0.0F);
    std::fill_n(state.peak.row(row), state.peak.cols, std::numeric_limits<float>::lowest());
    std::fill_n(state.total.row(row), state.total.cols, 0.0F);
  }
}

void ReferenceDevice::attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) {
  const HeadShape& heads = queries.heads;
  pool_.for_each(queries.rows.rows * heads.query_heads, [&](std::int64_t task, int /*thread*/) {
    const std::int64_t row = task / heads.query_heads;
    const std::int64_t head = task % heads.query_heads;
    float* sum = state.values.row(row) + head * heads.dim;
    float& peak = state.peak.row(row)[head];
    float& total = state.total.row(row)[head];
    for (const BlockRef& block : std::span(blocks.row(head / heads.group()), blocks.cols)) {
      for_each_logit(queries, row, head, block, [&](std::int64_t token, float logit) {
        const float new_peak = std::max(peak, logit);
        const float decay = std::exp(peak - new_peak);
        const float weight = std::exp(logit - new_peak);
        const Half* value = block_values(block.data, heads.dim).row(token);
        for (std::int64_t c = 0; c < heads.dim; ++c) sum[c] = sum[c] * decay + weight * from_half(value[c]);
        total = total * decay + weight;
        peak = new_peak;
      });
    }
  });
}

void ReferenceDevice::normalize(const PartialAttention& state, Matrix out) {
  const std::int64_t dim = out.cols / state.total.cols;
  for (std::int64_t row = 0; row < out.rows; ++row) {
    for (std::int64_t head = 0; head < state.total.cols; ++head) {
      const float* sum = state.values.row(row) + head * dim;
      const float scale = 1 / state.total.row(row)[head];
      std::transform(sum, sum + dim, out.row(row) + head * dim, [&](float x) { return x * scale; });
    }
  }
}

void ReferenceDevice::measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                                   Matrix heat) {
  const std::int64_t group = queries.heads.group();
  pool_.for_each(blocks.rows * blocks.cols, [&](std::int64_t task, int /*thread*/) {
    const std::int64_t kv_head = task / blocks.cols;
    const std::int64_t entry = task % blocks.cols;
    float sum = 0;
    for (std::int64_t row = 0; row < queries.rows.rows; ++row) {
      for (std::int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
        float share = 0;
        for_each_logit(queries, row, head, blocks.row(kv_head)[entry],
                       [&](std::int64_t /*token*/, float logit) {
                         share += std::exp(logit - state.peak.row(row)[head]) / state.total.row(row)[head];
                       });
        sum += share * share;
      }
    }
    heat.row(kv_head)[entry] = sum;
  });
}

}  // namespace longreach::kernels::reference
