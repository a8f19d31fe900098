#include <string>

#include "models/checkpoint/family.h"

namespace longreach::models {

// Llama, with a norm on each head of the queries and the keys.
DecoderConfig read_qwen3(const ConfigKeys& keys) {
  if (keys.flag("attention_bias", false)) keys.refuse("attention_bias", "biases are not supported");
  DecoderConfig config = read_llama_like(
      keys,
      {.vocabulary = 151936, .mlp_width = 22016, .trained_length = 32768, .kv_heads = 32, .head_dim = 128});
  read_qwen_sliding_windows(keys, config.layers);
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    const std::string attention = "model.layers." + std::to_string(i) + ".self_attn";
    config.layers[i].tensors.query_norm = attention + ".q_norm.weight";
    config.layers[i].tensors.key_norm = attention + ".k_norm.weight";
  }
  return config;
}

}  // namespace longreach::models
