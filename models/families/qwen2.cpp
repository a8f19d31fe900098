#include "models/families/family.h"

namespace longreach::models {

// Qwen 1.5, 2 and 2.5: Llama, with biases on the queries, keys and values that no key of the config mentions.
DecoderConfig read_qwen2(const ConfigKeys& keys) {
  DecoderConfig config = read_llama_like(
      keys, {.vocabulary = 151936, .intermediate_size = 22016, .trained_length = 32768, .kv_heads = 32});
  read_qwen_sliding_windows(keys, config.layers);
  for (LayerConfig& layer : config.layers) {
    layer.attention.query = affine("self_attn.q_proj");
    layer.attention.key = affine("self_attn.k_proj");
    layer.attention.value = affine("self_attn.v_proj");
  }
  return config;
}

}  // namespace longreach::models
