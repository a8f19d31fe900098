#include <string>

#include "models/checkpoint/family.h"

namespace longreach::models {

// Qwen 1.5, 2 and 2.5: Llama, with biases on the queries, keys and values that no key of the config mentions.
DecoderConfig read_qwen2(const ConfigKeys& keys) {
  DecoderConfig config = read_llama_like(
      keys, {.vocabulary = 151936, .mlp_width = 22016, .trained_length = 32768, .kv_heads = 32});
  read_qwen_sliding_windows(keys, config.layers);
  const auto bias_of = [](const std::string& weight) {
    return weight.substr(0, weight.rfind('.')) + ".bias";
  };
  for (LayerConfig& layer : config.layers) {
    LayerTensors& names = layer.tensors;
    names.query_bias = bias_of(names.query);
    names.key_bias = bias_of(names.key);
    names.value_bias = bias_of(names.value);
  }
  return config;
}

}  // namespace longreach::models
