#include "models/checkpoint/family.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace longreach::models {
namespace {

// Channels that turn often within the original length keep their speed, those that turn seldom are slowed
// by the whole factor, and those between are blended.
void scale_as_llama3(const ConfigKeys& rope, double original_length, std::vector<double>& frequencies) {
  const double factor = rope.positive("factor");
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  if (high <= low) rope.refuse("high_freq_factor", "expected more than low_freq_factor");
  for (double& frequency : frequencies) {
    const double turns = original_length * frequency / (2 * std::numbers::pi);
    frequency = std::lerp(frequency / factor, frequency, std::clamp((turns - low) / (high - low), 0.0, 1.0));
  }
}

void refuse_other_rotations(const ConfigKeys& keys) {
  if (keys.positive("partial_rotary_factor", 1) != 1) {
    keys.refuse("partial_rotary_factor", "only rope over whole heads is supported");
  }
  if (keys.flag("rope_interleaved", false)) keys.refuse("rope_interleaved", "only false is supported");
}

}  // namespace

kernels::HeadShape read_heads(const ConfigKeys& keys, std::int64_t width, const Fallbacks& fallbacks) {
  kernels::HeadShape heads;
  heads.query_heads = keys.size("num_attention_heads", 32, kMaxHeads);
  const std::int64_t kv_fallback = keys.is_null("num_key_value_heads")
                                       ? heads.query_heads
                                       : fallbacks.kv_heads.value_or(heads.query_heads);
  heads.kv_heads = keys.size("num_key_value_heads", kv_fallback, kMaxHeads);
  if (heads.query_heads % heads.kv_heads != 0) {
    keys.refuse("num_key_value_heads",
                fmt::format("expected a divisor of num_attention_heads, {}", heads.query_heads));
  }
  if (!keys.has("head_dim") && width % heads.query_heads != 0) {
    keys.refuse("hidden_size",
                fmt::format("expected a multiple of num_attention_heads, {}", heads.query_heads));
  }
  heads.dim = keys.size("head_dim", width / heads.query_heads, kMaxWidth);
  if (heads.dim % kernels::kHeadDimStep != 0 || heads.dim > kernels::kMaxHeadDim) {
    keys.refuse(keys.has("head_dim") ? "head_dim" : "hidden_size",
                fmt::format("a head size of {} is not supported, only multiples of {} up to {}", heads.dim,
                            kernels::kHeadDimStep, kernels::kMaxHeadDim));
  }
  return heads;
}

// transformers 4 writes rope_theta and rope_scaling, and transformers 5 writes rope_parameters. Where a file
// has both, the order of precedence here is that of transformers 5.
std::vector<double> read_rope(const ConfigKeys& keys, std::int64_t head_dim, std::int64_t trained_length) {
  std::optional<ConfigKeys> rope = keys.section("rope_scaling");
  if (!rope) rope = keys.section("rope_parameters");

  double theta = keys.positive("rope_theta", 10000);
  if (rope) theta = rope->positive("rope_theta", theta);
  std::vector<double> frequencies(head_dim / 2);
  for (std::int64_t i = 0; i < head_dim / 2; ++i) frequencies[i] = std::pow(theta, -2.0 * i / head_dim);

  refuse_other_rotations(keys);
  if (!rope) return frequencies;
  refuse_other_rotations(*rope);
  if (rope->has("full_attention")) rope->refuse("full_attention", "rope by type of layer is not supported");

  const std::string_view type_key = rope->has("rope_type") ? "rope_type" : "type";
  const std::string type = rope->text(type_key, "default");
  if (type == "linear") {
    const double factor = rope->positive("factor");
    for (double& frequency : frequencies) frequency /= factor;
  } else if (type == "llama3") {
    constexpr std::string_view kOriginal = "original_max_position_embeddings";
    scale_as_llama3(*rope, keys.positive(kOriginal, rope->positive(kOriginal, trained_length)), frequencies);
  } else if (type != "default") {
    rope->refuse(type_key, "the supported rope types are default, linear and llama3");
  }
  return frequencies;
}

void refuse_sliding_windows(const ConfigKeys& keys, bool by_default) {
  if (keys.has("sliding_window") && keys.flag("use_sliding_window", by_default)) {
    keys.refuse("sliding_window", "sliding windows are not supported");
  }
  for (const std::string& type : keys.texts("layer_types")) {
    if (type != "full_attention") keys.refuse("layer_types", "only full_attention layers are supported");
  }
}

}  // namespace longreach::models
