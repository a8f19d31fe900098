#include "models/families/family.h"

#include <fmt/core.h>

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
  heads.dim =
      keys.size("head_dim", fallbacks.head_dim.value_or(hidden_size / heads.query_heads), kMaxChannels);
  if (heads.dim % kernels::kHeadDimStep != 0 || heads.dim > kernels::kMaxHeadDim) {
    keys.refuse(keys.has("head_dim") ? "head_dim" : "hidden_size",
                fmt::format("a head size of {} is not supported, only multiples of {} up to {}", heads.dim,
                            kernels::kHeadDimStep, kernels::kMaxHeadDim));
  }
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

DecoderConfig read_llama_like(const ConfigKeys& keys, const Fallbacks& fallbacks) {
  if (const std::string activation = keys.text("hidden_act", "silu");
      activation != "silu" && activation != "swish")
    keys.refuse("hidden_act", "only silu is supported");
  if (keys.section("per_layer_config"))
    keys.refuse("per_layer_config", "settings by layer are not supported");

  DecoderConfig config;
  config.vocabulary = keys.size("vocab_size", fallbacks.vocabulary, kMaxVocabulary);
  config.hidden_size = keys.size("hidden_size", fallbacks.hidden_size, kMaxChannels);
  config.norm_epsilon = static_cast<float>(keys.positive("rms_norm_eps", 1e-6));
  config.layer_prefix = "model.layers.";
  config.embedding_tensor = "model.embed_tokens.weight";
  config.final_norm_tensor = "model.norm.weight";
  config.own_head_tensor = "lm_head.weight";
  config.head_tensor =
      keys.flag("tie_word_embeddings", fallbacks.tied) ? config.embedding_tensor : config.own_head_tensor;

  LayerConfig layer = llama_layer();
  layer.attention.heads = read_heads(keys, config.hidden_size, fallbacks);
  layer.mlp.intermediate_size = keys.size("intermediate_size", fallbacks.intermediate_size, kMaxChannels);
  const auto [rope, trained_length] = read_rope(keys, layer.attention.heads.dim, fallbacks);
  layer.attention.rope = rope;
  config.trained_length = trained_length;
  config.layers.assign(keys.size("num_hidden_layers", fallbacks.layers, kMaxLayers), layer);
  return config;
}

void refuse_biases(const ConfigKeys& keys) {
  for (const char* bias : {"attention_bias", "mlp_bias"}) {
    if (keys.flag(bias, false)) keys.refuse(bias, "biases are not supported");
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
  const std::vector<std::string> types = keys.texts("layer_types");
  if (types.size() != layers.size())
    keys.refuse("layer_types", fmt::format("expected one for each of the {} layers", layers.size()));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (types[i] == "full_attention") continue;
    if (types[i] != "sliding_attention")
      keys.refuse("layer_types", "only full_attention and sliding_attention layers are supported");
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
