#include <algorithm>

#include "models/families/family.h"

namespace longreach::models {

// The dense models of Granite 4: Granite 3, with one matrix for the MLP's gate and its up projection.
DecoderConfig read_granite4(const ConfigKeys& keys) {
  constexpr const char* kRemedy = " are not supported.\nTry ibm-granite/granite-4.0-350m";
  refuse_biases(keys);
  DecoderConfig config =
      read_llama_like(keys, {.vocabulary = 32000, .intermediate_size = 11008, .trained_length = 2048});
  const auto attends = [](const std::string& type) {
    return type == "attention" || type == "full_attention";
  };
  if (std::ranges::count_if(keys.texts("layer_types"), attends) != std::ssize(config.layers))
    keys.refuse("layer_types", std::string("Mamba layers") + kRemedy);
  if (keys.count("num_local_experts", 8, kMaxChannels) > 0)
    keys.refuse("num_local_experts", std::string("experts") + kRemedy);
  for (LayerConfig& layer : config.layers) {
    if (keys.text("position_embedding_type", "") != "rope")
      layer.attention.rope = RopeConfig::none(layer.attention.heads.dim);
    layer.mlp.intermediate_size = keys.size("shared_intermediate_size", 1024, kMaxChannels);
    layer.mlp.gate = layer.mlp.up = {"shared_mlp.input_linear.weight"};
    layer.mlp.down = {"shared_mlp.output_linear.weight"};
  }
  read_multipliers(keys, config);
  config.stop_tokens = {2};
  return config;
}

}  // namespace longreach::models
