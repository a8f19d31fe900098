#include "models/layers/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace longreach::models {
namespace {

using kernels::Matrix;

// Where the checkpoint has each channel of queries or keys whose heads lie `stride` apart there.
Order rotary_order(const AttentionConfig& config, std::int64_t stride) {
  const std::int64_t dim = config.heads.dim;
  const std::int64_t pairs = config.rotated_channels.value_or(dim) / 2;
  if (2 * pairs == dim && !config.rotates_neighbours && stride == dim) return {};
  return [=, half = dim / 2, neighbours = config.rotates_neighbours](std::int64_t index) {
    const std::int64_t side = index % dim / half;
    const std::int64_t pair = index % half;
    return index / dim * stride + (pair >= pairs ? pairs + pair + side * (half - pairs)
                                   : neighbours  ? 2 * pair + side
                                                 : pair + side * pairs);
  };
}

// Where the checkpoint has the queries, the keys and the values of some KV heads, and then any gates.
std::vector<std::vector<Linear::Outputs>> find_projections(const AttentionConfig& config, Slice kv_heads,
                                                           Padding padding) {
  const kernels::HeadShape& all = config.heads;
  const std::array names{&config.query, &config.key, &config.value};
  const std::array sizes{all.group() * all.dim, all.dim, all.dim};  // For one KV head.
  const std::int64_t together = sizes[0] + sizes[1] + sizes[2];
  std::vector<std::vector<Linear::Outputs>> found(config.kv_source ? 1 : 3);
  std::int64_t before = 0;
  for (std::size_t i = 0; i < found.size(); before += sizes[i++]) {
    const Slice own = kv_heads.times(sizes[i]);
    const std::int64_t spread = i == 0 && config.gated ? 2 : 1;
    const Order order = i < 2 ? rotary_order(config, spread * all.dim) : Order();
    const auto of_joint = [&](std::int64_t first, std::int64_t count) {
      found[i].push_back({config.query_key_value, together * all.kv_heads, {first, count}, padding, order});
    };
    if (config.layout == AttentionConfig::Layout::kSeparate) {
      found[i].push_back({*names[i], spread * sizes[i] * all.kv_heads, own, padding, order});
    } else if (config.layout == AttentionConfig::Layout::kStacked || own.count == 0) {
      of_joint(before * all.kv_heads + own.first, own.count);
    } else {
      for (std::int64_t head = kv_heads.first; head < kv_heads.end(); ++head)
        of_joint(head * together + before, sizes[i]);
    }
  }
  if (config.gated) {
    const auto after_query = [dim = all.dim](std::int64_t index) { return index + (index / dim + 1) * dim; };
    found.push_back({{config.query, 2 * all.query_width(), kv_heads.times(sizes[0]), padding, after_query}});
  }
  return found;
}

}  // namespace

RopeConfig RopeConfig::of_base(double base, std::int64_t head_dim) {
  RopeConfig rope = none(head_dim);
  for (std::int64_t i = 0; i < head_dim / 2; ++i) rope.frequencies[i] = std::pow(base, -2.0 * i / head_dim);
  return rope;
}

RopeConfig AttentionConfig::scaled_rope() const {
  return {rope.frequencies, rope.scale * std::sqrt(logit_scale), rope.rotated_scale};
}

Attention::Attention(WeightBuilder& builder, const AttentionConfig& config, std::int64_t hidden_size,
                     NormStyle norms, Products products, const Attention* kv_source)
    : has_keys_(kv_source == nullptr), norms_values_(config.norms_values), norm_epsilon_(norms.epsilon) {
  const kernels::HeadShape& all = config.heads;
  const Slice kv_heads = kv_source != nullptr ? Slice{kv_source->first_kv_head, kv_source->heads.kv_heads}
                                              : builder.deal_heads(all.kv_heads, all.group() * all.dim);
  first_kv_head = kv_heads.first;
  heads = padded_heads({kv_heads.count * all.group(), kv_heads.count, all.dim});
  const Padding padding{all.dim, heads.dim};
  const Slice query_heads = kv_heads.times(all.group());

  std::vector<Linear::Outputs> stack;
  for (const std::vector<Linear::Outputs>& projection : find_projections(config, kv_heads, padding)) {
    if (products == Products::kThree) {
      projections_.push_back(Linear::column_parallel(builder, projection, hidden_size));
    } else {
      std::ranges::copy(projection, std::back_inserter(stack));
    }
  }
  if (products == Products::kOne)
    projections_.push_back(Linear::column_parallel(builder, stack, hidden_size));

  if (!config.query_norm.empty()) declare_norms(builder, config, norms.offset);
  if (!config.sink_logits.empty())
    sink_logits = builder.values({vector_slice(config.sink_logits, all.query_heads, query_heads)});
  output = Linear::row_parallel(
      builder, {config.output, all.query_width(), query_heads.times(all.dim), padding, config.output_scale},
      hidden_size);
}

void Attention::declare_norms(WeightBuilder& builder, const AttentionConfig& config, float offset) {
  const kernels::HeadShape& all = config.heads;
  if (config.norms_across_heads) {
    normed_together_ = all;
    const Slice keys = Slice{first_kv_head, heads.kv_heads}.times(all.dim);
    const Padding padding{all.dim, heads.dim};
    query_norm_ = builder.values(
        {vector_slice(config.query_norm, all.query_width(), keys.times(all.group()), padding)});
    key_norm_ = builder.values({vector_slice(config.key_norm, all.kv_width(), keys, padding)});
    return;
  }
  const auto for_each_head = [&](const std::string& name, std::int64_t width) {
    TensorSlice slice = vector_slice(name, all.dim, Slice{0, width});
    slice.col_order = rotary_order(config, 0);
    slice.offset = offset;
    return slice;
  };
  std::vector slices{for_each_head(config.query_norm, heads.query_width())};
  if (has_keys_) slices.push_back(for_each_head(config.key_norm, heads.kv_width()));
  query_norm_ = builder.values(std::move(slices));
}

QueryKeyValue Attention::project(const ParallelDevice& parallel, const NormedRows& in,
                                 const QueryKeyValue& buffers, float* sums) const {
  kernels::Device& device = parallel.device;
  const Matrix first = projections_.front().forward(device, in, buffers.queries);
  QueryKeyValue rows{first.slice_cols(0, heads.query_width())};
  if (projections_.size() > 1) {
    rows.keys = projections_[1].forward(device, in, buffers.keys);
    rows.values = projections_[2].forward(device, in, buffers.values);
  } else if (has_keys_) {
    const std::int64_t end = heads.query_width() + 2 * heads.kv_width();
    rows.keys = first.slice_cols(heads.query_width(), heads.kv_width());
    rows.values = first.slice_cols(end - heads.kv_width(), heads.kv_width());
    rows.gates = first.slice_cols(end, first.cols - end);
  }
  if (normed_together_) {
    norm_across_heads(parallel, rows, sums);
  } else if (query_norm_ != nullptr) {
    device.norm_heads(heads.dim, query_norm_, norm_epsilon_,
                      first.slice_cols(0, rows.queries.cols + rows.keys.cols));
  }
  if (norms_values_ && has_keys_) device.norm_heads(heads.dim, nullptr, norm_epsilon_, rows.values);
  return rows;
}

// Only the sums of the squares cross between ranks.
void Attention::norm_across_heads(const ParallelDevice& parallel, const QueryKeyValue& rows,
                                  float* sums) const {
  kernels::Device& device = parallel.device;
  const Matrix both{sums, 2, rows.queries.rows};
  if (heads.kv_heads == 0) {
    device.zero(both.extent());
    return parallel.link.all_reduce(both.extent());
  }
  device.sum_squares(rows.queries, both.row(0));
  device.sum_squares(rows.keys, both.row(1));
  parallel.link.all_reduce(both.extent());
  device.rms_scale(both.row(0), normed_together_->query_width(), query_norm_, norm_epsilon_, rows.queries);
  device.rms_scale(both.row(1), normed_together_->kv_width(), key_norm_, norm_epsilon_, rows.keys);
}

}  // namespace longreach::models
