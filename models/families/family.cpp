#include "models/families/family.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

namespace longreach::models {
namespace {

kernels::HeadShape read_heads(const ConfigKeys& keys, std::int64_t hidden_size, const Fallbacks& fallbacks) {
  kernels::HeadShape heads;
  heads.query_heads = keys.size("num_attention_heads", fallbacks.query_heads, kMaxHeads);
  const std::int64_t kv_fallback = keys.is_null("num_key_value_heads")
                                       ? heads.query_heads
                                       : fallbacks.kv_heads.value_or(heads.query_heads);
  heads.kv_heads = keys.size("num_key_value_heads", kv_fallback, kMaxHeads);
  if (heads.query_heads % heads.kv_heads != 0) {
    keys.refuse("num_key_value_heads",
                fmt::format("expected a divisor of num_attention_heads, {}", heads.query_heads));
  }
  if (!keys.has("head_dim") && !fallbacks.head_dim && hidden_size % heads.query_heads != 0) {
    keys.refuse("hidden_size",
                fmt::format("expected a multiple of num_attention_heads, {}", heads.query_heads));
  }
  heads.dim = read_head_size(keys, "head_dim", fallbacks.head_dim.value_or(hidden_size / heads.query_heads));
  return heads;
}

LayerConfig llama_layer() {
  return {.attention = {.query = {"self_attn.q_proj.weight"},
                        .key = {"self_attn.k_proj.weight"},
                        .value = {"self_attn.v_proj.weight"},
                        .output = {"self_attn.o_proj.weight"}},
          .mlp = {.gate = {"mlp.gate_proj.weight"},
                  .up = {"mlp.up_proj.weight"},
                  .down = {"mlp.down_proj.weight"}},
          .attention_norm = {"input_layernorm.weight"},
          .mlp_norm = {"post_attention_layernorm.weight"}};
}

}  // namespace

std::int64_t read_head_size(const ConfigKeys& keys, std::string_view key, std::int64_t fallback,
                            std::int64_t most) {
  const std::int64_t size = keys.size(key, fallback, kMaxChannels);
  if (size % kernels::kHeadDimStep != 0 || size > most || size == 0) {
    keys.refuse(keys.has(key) ? key : "hidden_size",
                fmt::format("a head size of {} is not supported, only multiples of {} up to {}", size,
                            kernels::kHeadDimStep, most));
  }
  return size;
}

DecoderConfig read_llama_like(const ConfigKeys& keys, const Fallbacks& fallbacks) {
  if (const std::string activation = keys.text("hidden_act", "silu");
      activation != "silu" && activation != "swish")
    keys.refuse("hidden_act", "only silu is supported");
  if (keys.section("per_layer_config"))
    keys.refuse("per_layer_config", "settings by layer are not supported");
  DecoderConfig config = read_llama_shapes(keys, fallbacks);
  LayerConfig first = config.layers.front();
  Fallbacks own = fallbacks;
  own.rope_theta = keys.positive("rope_theta", fallbacks.rope_theta);
  config.trained_length = read_rope(keys, rope_section(keys), own, first.attention);
  std::ranges::fill(config.layers, first);
  return config;
}

DecoderConfig read_llama_shapes(const ConfigKeys& keys, const Fallbacks& fallbacks) {
  DecoderConfig config;
  config.vocabulary = keys.size("vocab_size", fallbacks.vocabulary, kMaxVocabulary);
  config.hidden_size = keys.size("hidden_size", fallbacks.hidden_size, kMaxChannels);
  config.norm_epsilon = static_cast<float>(keys.positive("rms_norm_eps", fallbacks.norm_epsilon));
  config.layer_prefix = "model.layers.";
  config.embedding_tensor = "model.embed_tokens.weight";
  config.final_norm_tensor = "model.norm.weight";
  config.own_head_tensor = "lm_head.weight";
  config.head_tensor =
      keys.flag("tie_word_embeddings", fallbacks.tied) ? config.embedding_tensor : config.own_head_tensor;

  LayerConfig layer = llama_layer();
  layer.attention.heads = read_heads(keys, config.hidden_size, fallbacks);
  layer.mlp.intermediate_size = keys.size("intermediate_size", fallbacks.intermediate_size, kMaxChannels);
  config.layers.assign(keys.size("num_hidden_layers", fallbacks.layers, kMaxLayers), layer);
  return config;
}

void add_head_norms(AttentionConfig& attention) {
  attention.query_norm = "self_attn.q_norm.weight";
  attention.key_norm = "self_attn.k_norm.weight";
}

MoeConfig read_experts(const ConfigKeys& keys, const MoeKeys& names, const MoeConfig& fallbacks) {
  // transformers takes either name for the count.
  const std::string_view count = keys.has("num_local_experts") ? "num_local_experts" : names.experts;
  MoeConfig moe = fallbacks;
  moe.experts = keys.size(count, fallbacks.experts, kernels::kMaxExperts);
  moe.active = keys.size(names.active, fallbacks.active, kernels::kMaxActiveExperts);
  moe.intermediate_size = keys.size(names.intermediate_size, fallbacks.intermediate_size, kMaxChannels);
  if (moe.active == 0 || moe.active > moe.experts)
    keys.refuse(names.active, fmt::format("expected from 1 to the {} experts of {}", moe.experts, count));
  if (moe.intermediate_size == 0) keys.refuse(names.intermediate_size, "the experts need it");
  return moe;
}

void refuse_biases(const ConfigKeys& keys) {
  for (const char* bias : {"attention_bias", "mlp_bias"}) {
    if (keys.flag(bias, false)) keys.refuse(bias, "biases are not supported");
  }
}

std::vector<bool> read_layer_types(const ConfigKeys& keys, std::string_view type, std::int64_t period,
                                   std::size_t layers) {
  const std::vector<std::string> types = keys.texts("layer_types");
  if (keys.has("layer_types") && types.size() != layers)
    keys.refuse("layer_types", fmt::format("expected one for each of the {} layers", layers));
  std::vector<bool> is_of_type(layers);
  for (std::size_t i = 0; i < layers; ++i) {
    is_of_type[i] = types.empty() ? (i + 1) % period != 0 : types[i] != "full_attention";
    if (!types.empty() && is_of_type[i] && types[i] != type)
      keys.refuse("layer_types", fmt::format("only full_attention and {} layers are supported", type));
  }
  return is_of_type;
}

void read_rolling_windows(const ConfigKeys& keys, std::int64_t fallback, std::int64_t period,
                          std::vector<LayerConfig>& layers) {
  const std::vector<bool> slides = read_layer_types(keys, "sliding_attention", period, layers.size());
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!slides[i]) continue;
    layers[i].attention.sliding_window = keys.size("sliding_window", fallback, kMaxTrainedLength);
    // A sequence is found by its pages, so some layer must have those.
    layers[i].attention.rolls = std::ranges::count(slides, false) > 0;
  }
}

void read_sliding_windows(const ConfigKeys& keys, bool enabled, std::int64_t first,
                          std::vector<LayerConfig>& layers) {
  std::optional<std::int64_t> window;
  if (enabled && !keys.is_null("sliding_window"))
    window = keys.size("sliding_window", 4096, kMaxTrainedLength);
  if (!keys.has("layer_types")) {
    for (std::int64_t i = first; i < std::ssize(layers); ++i) layers[i].attention.sliding_window = window;
    return;
  }
  const std::vector<bool> slides = read_layer_types(keys, "sliding_attention", 1, layers.size());
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!slides[i]) continue;
    if (!window)
      keys.refuse(enabled ? "sliding_window" : "use_sliding_window",
                  "the sliding_attention of layer_types needs it");
    layers[i].attention.sliding_window = window;
  }
}

void read_qwen_sliding_windows(const ConfigKeys& keys, std::vector<LayerConfig>& layers) {
  const bool enabled = keys.flag("use_sliding_window", false);
  read_sliding_windows(keys, enabled, enabled ? keys.count("max_window_layers", 28, kMaxLayers) : 0, layers);
}

void refuse_sliding_windows(const ConfigKeys& keys) {
  if (keys.has("sliding_window") && keys.flag("use_sliding_window", true)) {
    keys.refuse("sliding_window", "this architecture has no sliding windows");
  }
  for (const std::string& type : keys.texts("layer_types")) {
    if (type != "full_attention")
      keys.refuse("layer_types", "this architecture has only full_attention layers");
  }
}

}  // namespace longreach::models
