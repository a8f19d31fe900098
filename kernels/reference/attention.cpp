#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/reference/device.h"
#include "kernels/reference/head.h"

namespace longreach::kernels::reference {
namespace {

// Of the keys or the values of a block, in any type.
float element(const std::byte* matrix, const CodeLayout& layout, std::int64_t row, std::int64_t col) {
  if (!is_quantized(layout.type)) return load_element(layout.type, matrix, row * layout.cols + col);
  const int code = std::to_integer<int>(matrix[layout.code_offset(row, col)]) >> layout.code_shift(row) &
                   layout.top_code();
  const int base = reinterpret_cast<const std::int16_t*>(matrix + layout.bases_offset())[row];
  const int step = reinterpret_cast<const std::int16_t*>(matrix + layout.steps_offset())[row];
  return static_cast<float>(base + code * step) * load_element(DType::kF32, matrix + layout.unit_offset(), 0);
}

// Calls visit(token, logit) for each key of `block` that the query may see.
template <class Visit>
void for_each_logit(const Queries& queries, std::int64_t row, std::int64_t head, const BlockRef& block,
                    DType type, const Visit& visit) {
  const std::int64_t dim = queries.heads.dim;
  HeadVector query;
  place_query(queries, row, head, block.index / kPageBlocks, query.data());
  const std::int64_t position = queries.position(row);
  const std::int64_t end = visible_keys(block, position);
  for (std::int64_t token = passed_keys(queries, block, position); token < end; ++token) {
    float logit = 0;
    for (std::int64_t c = 0; c < dim; ++c)
      logit += query[c] * element(block.data, key_codes(type, dim), c, token);
    visit(token, logit);
  }
}

}  // namespace

void ReferenceDevice::reset(const PartialAttention& state, const float* sink_logits) {
  for_each_row(state.values, [&](std::int64_t row) {
    std::fill_n(state.values.row(row), state.values.cols, 0.0F);
    std::fill_n(state.peak.row(row), state.peak.cols, std::numeric_limits<float>::lowest());
    std::fill_n(state.total.row(row), state.total.cols, sink_logits != nullptr ? 1.0F : 0.0F);
    if (sink_logits != nullptr) std::copy_n(sink_logits, state.peak.cols, state.peak.row(row));
  });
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
      for_each_logit(queries, row, head, block, blocks.type, [&](std::int64_t token, float logit) {
        logit += block.boost;
        const float new_peak = std::max(peak, logit);
        const float decay = std::exp(peak - new_peak);
        const float weight = std::exp(logit - new_peak);
        const std::byte* values = block.data + values_offset(heads.dim, blocks.type);
        for (std::int64_t c = 0; c < heads.dim; ++c)
          sum[c] = sum[c] * decay + weight * element(values, value_codes(blocks.type, heads.dim), token, c);
        total = total * decay + weight;
        peak = new_peak;
      });
    }
  });
}

void ReferenceDevice::log_totals(const PartialAttention& state, Matrix out) {
  for_each_row(out, [&](std::int64_t row) {
    for (std::int64_t head = 0; head < out.cols; ++head)
      out.row(row)[head] = state.peak.row(row)[head] + std::log(state.total.row(row)[head]);
  });
}

void ReferenceDevice::normalize(const PartialAttention& state, Matrix out) {
  const std::int64_t dim = out.cols / state.total.cols;
  for_each_row(out, [&](std::int64_t row) {
    for (std::int64_t head = 0; head < state.total.cols; ++head) {
      const float* sum = state.values.row(row) + head * dim;
      const float scale = 1 / state.total.row(row)[head];
      std::transform(sum, sum + dim, out.row(row) + head * dim, [&](float x) { return x * scale; });
    }
  });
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
        for_each_logit(queries, row, head, blocks.row(kv_head)[entry], blocks.type,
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
