#include "models/families/family.h"

namespace longreach::models {

// Phi-3 and Phi-4: Llama with joined matrices, and perhaps a rope over a part of each head.
DecoderConfig read_phi3(const ConfigKeys& keys) {
  refuse_biases(keys);
  DecoderConfig config = read_llama_like(keys, {.vocabulary = 32064,
                                                .intermediate_size = 8192,
                                                .trained_length = 4096,
                                                .hidden_size = 3072,
                                                .norm_epsilon = 1e-5,
                                                .rotated_share = 1});
  read_sliding_windows(keys, keys.has("sliding_window"), 0, config.layers);
  for (LayerConfig& layer : config.layers) {
    layer.attention.layout = AttentionConfig::Layout::kStacked;
    layer.attention.query_key_value = {"self_attn.qkv_proj.weight"};
    layer.mlp.gate = layer.mlp.up = {"mlp.gate_up_proj.weight"};
  }
  if (constexpr Token kEnd = 32000; kEnd < config.vocabulary) config.stop_tokens = {kEnd};
  return config;
}

}  // namespace longreach::models
