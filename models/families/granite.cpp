#include <cmath>

#include "models/families/family.h"

namespace longreach::models {

void read_multipliers(const ConfigKeys& keys, DecoderConfig& config) {
  // The residual stream is kept divided by residual_multiplier, so the branches add to it as in Llama. Only
  // RMS norms read it, and they give the same rows once their epsilon is divided by the square.
  const double residual = keys.positive("residual_multiplier", 1);
  config.norm_epsilon = static_cast<float>(config.norm_epsilon / (residual * residual));
  config.input_scale = static_cast<float>(keys.positive("embedding_multiplier", 1) / residual);
  config.output_scale = static_cast<float>(1 / keys.positive("logits_scaling", 1));
  // It takes the place of 1 / sqrt(head size).
  const double attention = keys.positive("attention_multiplier", 1);
  for (LayerConfig& layer : config.layers)
    layer.attention.logit_scale = attention * std::sqrt(layer.attention.heads.dim);
}

// Granite 3: Llama, with multipliers.
DecoderConfig read_granite(const ConfigKeys& keys) {
  DecoderConfig config = read_llama(keys);
  read_multipliers(keys, config);
  return config;
}

// The same with experts.
DecoderConfig read_granite_moe(const ConfigKeys& keys) {
  DecoderConfig config = read_granite(keys);
  MoeConfig moe =
      read_experts(keys, {"num_local_experts", "num_experts_per_tok", "intermediate_size"}, {8, 2, 11008});
  moe.router = {"block_sparse_moe.router.layer.weight"};
  const TensorNames both{"block_sparse_moe.input_linear.weight"};
  moe.forms = {{both, both, {"block_sparse_moe.output_linear.weight"}}};
  for (LayerConfig& layer : config.layers) {
    layer.moe = moe;
    layer.mlp = {};
  }
  return config;
}

}  // namespace longreach::models
