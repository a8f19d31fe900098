#include "models/families/family.h"

namespace longreach::models {

// Llama, with a norm on each head of the queries and the keys.
DecoderConfig read_qwen3(const ConfigKeys& keys) {
  if (keys.flag("attention_bias", false)) keys.refuse("attention_bias", "biases are not supported");
  DecoderConfig config = read_llama_like(keys, {.vocabulary = 151936,
                                                .intermediate_size = 22016,
                                                .trained_length = 32768,
                                                .kv_heads = 32,
                                                .head_dim = 128});
  read_qwen_sliding_windows(keys, config.layers);
  for (LayerConfig& layer : config.layers) {
    layer.attention.query_norm = "self_attn.q_norm.weight";
    layer.attention.key_norm = "self_attn.k_norm.weight";
  }
  return config;
}

}  // namespace longreach::models
