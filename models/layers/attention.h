#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/layers/linear.h"

namespace longreach::models {

struct RopeConfig {
  // Radians per position for each pair of channels (i, i + head_dim / 2), scaling applied. A layer without
  // RoPE has zeros, so no distance matters to it, folded or not.
  std::vector<double> frequencies;
  double scale = 1;          // Multiplies both queries and keys.
  double rotated_scale = 1;  // Multiplies them too, but only in the pairs that rotate.

  // The unscaled frequencies of a base, which configs call rope_theta.
  static RopeConfig of_base(double base, std::int64_t head_dim);
  static RopeConfig none(std::int64_t head_dim) { return {std::vector<double>(head_dim / 2)}; }

  bool rotates() const { return !frequencies.empty() && frequencies.front() != 0; }
  bool operator==(const RopeConfig&) const = default;
};

struct AttentionConfig {
  // How the checkpoint holds the projections of queries, keys and values.
  enum class Layout {
    kSeparate,         // As `query`, `key` and `value`.
    kStacked,          // As `query_key_value`, one after the other.
    kGroupedByKvHead,  // As `query_key_value`: for each KV head, its queries, its key and its value.
  };

  kernels::HeadShape heads;  // An encoder's may be of any size.
  RopeConfig rope;
  double logit_scale = 1;  // Multiplies the logits, beside the usual 1 / sqrt(head size).
  // If set, a token attends only to this many tokens, of which it is the last.
  std::optional<std::int64_t> sliding_window;
  // Whether it keeps only that window, in a rolling buffer, and so has no part in pages.
  bool rolls = false;
  // If set, it attends to the keys and values of that earlier layer, and has none of its own.
  std::optional<std::int64_t> kv_source;
  // Queries grow by a factor of 1 + rate * log(1 + whole periods before their position).
  struct QueryGrowth {
    double rate = 0;
    std::int64_t period = 1;
  } query_growth;

  // The channels of a head that the checkpoint rotates: the first so many, if set. It pairs their two halves,
  // or else neighbours. They are loaded in the order that RopeConfig describes.
  std::optional<std::int64_t> rotated_channels;
  bool rotates_neighbours = false;

  Layout layout = Layout::kSeparate;
  TensorNames query, key, value, query_key_value, output;
  std::string output_scale;          // A factor for each channel of the output, if it has them.
  std::string query_norm, key_norm;  // The weights of RMS norms. Both empty, or neither.
  bool norms_across_heads = false;   // Whether those are over all the heads together, and not over each.
  bool norms_values = false;         // Whether each head of values has one too, without weights.
  bool gated = false;                // Whether each head of `query` is followed by a gate for its result.
  std::string sink_logits;           // For each query head, if it has them.

  // The rotation of queries and keys, whose scale also brings the logit_scale.
  RopeConfig scaled_rope() const;
};

// The kernels take heads in steps of kHeadDimStep, so others are padded with zeros.
inline kernels::HeadShape padded_heads(const kernels::HeadShape& heads) {
  return {heads.query_heads, heads.kv_heads, kernels::round_up(heads.dim, kernels::kHeadDimStep)};
}

struct QueryKeyValue {
  kernels::Matrix queries, keys, values, gates;  // The last three may be empty.
};

// The weights of attention, for one rank's heads. Between project() and `output`, attention itself is left to
// the model, which knows where keys and values are kept.
class Attention {
 public:
  // Whether queries, keys and values come of one product, side by side, or of one each.
  enum class Products { kOne, kThree };

  Attention(WeightBuilder& builder, const AttentionConfig& config, std::int64_t hidden_size, NormStyle norms,
            Products products, const Attention* kv_source = nullptr);

  // Of the first product.
  std::int64_t projected_size() const { return projections_.front().outputs(); }

  // Queries, keys and values before any rotation. One product puts all three in `buffers.queries`. Norms
  // across heads use `sums`, of two floats a row, and then all ranks must call it together.
  QueryKeyValue project(const ParallelDevice& parallel, const NormedRows& in, const QueryKeyValue& buffers,
                        float* sums = nullptr) const;

  kernels::HeadShape heads;        // This rank's, padded. There may be none.
  std::int64_t first_kv_head = 0;  // Of the model's.
  const float* sink_logits = nullptr;
  Linear output;

 private:
  void declare_norms(WeightBuilder& builder, const AttentionConfig& config, float offset);
  void norm_across_heads(const ParallelDevice& parallel, const QueryKeyValue& rows, float* sums) const;

  std::vector<Linear> projections_;
  bool has_keys_;
  bool norms_values_;
  float* query_norm_ = nullptr;  // For norms of each head, it goes on over the keys.
  float* key_norm_ = nullptr;
  float norm_epsilon_;
  std::optional<kernels::HeadShape> normed_together_;  // The heads of all ranks, for norms across them.
};

}  // namespace longreach::models
