#include <string>

#include "models/checkpoint/family.h"

namespace longreach::models {
namespace {

LayerTensors layer_tensors(std::int64_t index) {
  const std::string layer = "model.layers." + std::to_string(index);
  return {.attention_norm = layer + ".input_layernorm.weight",
          .query = layer + ".self_attn.q_proj.weight",
          .key = layer + ".self_attn.k_proj.weight",
          .value = layer + ".self_attn.v_proj.weight",
          .output = layer + ".self_attn.o_proj.weight",
          .mlp_norm = layer + ".post_attention_layernorm.weight",
          .gate = layer + ".mlp.gate_proj.weight",
          .up = layer + ".mlp.up_proj.weight",
          .down = layer + ".mlp.down_proj.weight"};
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
  config.width = keys.size("hidden_size", 4096, kMaxWidth);
  config.norm_epsilon = static_cast<float>(keys.positive("rms_norm_eps", 1e-6));
  config.embedding_tensor = "model.embed_tokens.weight";
  config.final_norm_tensor = "model.norm.weight";
  config.own_head_tensor = "lm_head.weight";
  config.head_tensor =
      keys.flag("tie_word_embeddings", false) ? config.embedding_tensor : config.own_head_tensor;

  LayerConfig layer;
  layer.heads = read_heads(keys, config.width, fallbacks);
  layer.mlp_width = keys.size("intermediate_size", fallbacks.mlp_width, kMaxWidth);
  const std::int64_t positions =
      keys.size("max_position_embeddings", fallbacks.trained_length, kMaxTrainedLength);
  const RopeConfig rope = read_rope(keys, layer.heads.dim, positions);
  layer.rope_frequencies = rope.frequencies;
  layer.rope_scale = rope.scale;
  config.trained_length = rope.trained_length;
  const std::int64_t layers = keys.size("num_hidden_layers", 32, kMaxLayers);
  for (std::int64_t index = 0; index < layers; ++index) {
    layer.tensors = layer_tensors(index);
    config.layers.push_back(layer);
  }
  return config;
}

DecoderConfig read_llama(const ConfigKeys& keys) {
  for (const char* bias : {"attention_bias", "mlp_bias"}) {
    if (keys.flag(bias, false)) keys.refuse(bias, "biases are not supported");
  }
  refuse_sliding_windows(keys);
  DecoderConfig config =
      read_llama_like(keys, {.vocabulary = 32000, .mlp_width = 11008, .trained_length = 2048});
  config.stop_tokens = {2};
  return config;
}

}  // namespace longreach::models
