#include "models/layers/attention.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace longreach::models {
namespace {

using kernels::Matrix;

// Where the checkpoint has the queries, the keys and the values of some KV heads.
std::array<std::vector<Linear::Outputs>, 3> find_projections(const AttentionConfig& config, Slice kv_heads,
                                                             Padding padding) {
  const kernels::HeadShape& all = config.heads;
  const std::array names{&config.query, &config.key, &config.value};
  const std::array sizes{all.group() * all.dim, all.dim, all.dim};  // For one KV head.
  const std::int64_t together = sizes[0] + sizes[1] + sizes[2];
  std::array<std::vector<Linear::Outputs>, 3> found;
  std::int64_t before = 0;
  for (std::size_t i = 0; i < found.size(); before += sizes[i++]) {
    const Slice own = kv_heads.times(sizes[i]);
    const auto of_joint = [&](std::int64_t first, std::int64_t count) {
      found[i].push_back({config.query_key_value, together * all.kv_heads, {first, count}, padding});
    };
    if (config.layout == AttentionConfig::Layout::kSeparate) {
      found[i].push_back({*names[i], sizes[i] * all.kv_heads, own, padding});
    } else if (config.layout == AttentionConfig::Layout::kStacked || own.count == 0) {
      of_joint(before * all.kv_heads + own.first, own.count);
    } else {
      for (std::int64_t head = kv_heads.first; head < kv_heads.end(); ++head)
        of_joint(head * together + before, sizes[i]);
    }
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
  return {rope.frequencies, rope.scale * std::sqrt(logit_scale)};
}

Attention::Attention(WeightBuilder& builder, const AttentionConfig& config, std::int64_t hidden_size,
                     float norm_epsilon, Products products)
    : norm_epsilon_(norm_epsilon) {
  const kernels::HeadShape& all = config.heads;
  const Slice kv_heads = builder.deal_heads(all.kv_heads, all.group() * all.dim);
  first_kv_head = kv_heads.first;
  heads = padded_heads({kv_heads.count * all.group(), kv_heads.count, all.dim});
  const Padding padding{all.dim, heads.dim};
  const Slice keys = kv_heads.times(all.dim);
  const Slice queries = keys.times(all.group());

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

  if (!config.query_norm.empty()) {
    if (config.norms_across_heads) normed_together_ = all;
    const auto norm = [&](const std::string& name, std::int64_t size, Slice own) {
      return builder.values(
          {normed_together_ ? vector_slice(name, size, own, padding) : vector_slice(name, all.dim)});
    };
    query_norm_ = norm(config.query_norm, all.query_width(), queries);
    key_norm_ = norm(config.key_norm, all.kv_width(), keys);
  }
  output = Linear::row_parallel(
      builder, {config.output, all.query_width(), queries, padding, config.output_scale}, hidden_size);
}

QueryKeyValue Attention::project(const ParallelDevice& parallel, const NormedRows& in,
                                 const QueryKeyValue& buffers, float* sums) const {
  kernels::Device& device = parallel.device;
  const Matrix first = projections_.front().forward(device, in, buffers.queries);
  QueryKeyValue rows{first.slice_cols(0, heads.query_width())};
  if (projections_.size() == 1) {
    rows.keys = first.slice_cols(heads.query_width(), heads.kv_width());
    rows.values = first.slice_cols(heads.query_width() + heads.kv_width(), heads.kv_width());
  } else {
    rows.keys = projections_[1].forward(device, in, buffers.keys);
    rows.values = projections_[2].forward(device, in, buffers.values);
  }
  if (normed_together_) {
    norm_across_heads(parallel, rows, sums);
  } else if (query_norm_ != nullptr) {
    norm_each_head(device, rows.queries, query_norm_);
    norm_each_head(device, rows.keys, key_norm_);
  }
  return rows;
}

void Attention::norm_each_head(kernels::Device& device, Matrix rows, const float* weight) const {
  // A view holds the heads of one token, or one head of all the tokens. Take whichever needs fewer calls.
  const std::int64_t count = rows.cols / heads.dim;
  for (std::int64_t i = 0; i < std::min(rows.rows, count); ++i) {
    const Matrix view =
        rows.rows < count ? Matrix{rows.row(i), count, heads.dim} : rows.slice_cols(i * heads.dim, heads.dim);
    device.rms_norm(view, weight, norm_epsilon_, view);
  }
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
