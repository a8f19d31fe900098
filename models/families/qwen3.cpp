#include <algorithm>

#include "models/families/family.h"

namespace longreach::models {
namespace {

DecoderConfig read_qwen3_layers(const ConfigKeys& keys, const Fallbacks& fallbacks) {
  if (keys.flag("attention_bias", false)) keys.refuse("attention_bias", "biases are not supported");
  DecoderConfig config = read_llama_like(keys, fallbacks);
  for (LayerConfig& layer : config.layers) add_head_norms(layer.attention);
  return config;
}

}  // namespace

MoeConfig read_qwen_experts(const ConfigKeys& keys, const MoeConfig& fallbacks) {
  MoeConfig moe =
      read_experts(keys, {"num_experts", "num_experts_per_tok", "moe_intermediate_size"}, fallbacks);
  moe.router = {"mlp.gate.weight"};
  moe.forms = {{{"mlp.experts.{}.gate_proj.weight"},
                {"mlp.experts.{}.up_proj.weight"},
                {"mlp.experts.{}.down_proj.weight"}},
               {{"mlp.experts.gate_up_proj"}, {"mlp.experts.gate_up_proj"}, {"mlp.experts.down_proj"}}};
  return moe;
}

// Llama, with a norm on each head of the queries and the keys.
DecoderConfig read_qwen3(const ConfigKeys& keys) {
  DecoderConfig config = read_qwen3_layers(keys, {.vocabulary = 151936,
                                                  .intermediate_size = 22016,
                                                  .trained_length = 32768,
                                                  .kv_heads = 32,
                                                  .head_dim = 128});
  read_qwen_sliding_windows(keys, config.layers);
  return config;
}

// The same, with experts in place of the MLP of some layers, or of all.
DecoderConfig read_qwen3_moe(const ConfigKeys& keys) {
  DecoderConfig config = read_qwen3_layers(keys, {.vocabulary = 151936,
                                                  .intermediate_size = 6144,
                                                  .trained_length = 32768,
                                                  .kv_heads = 4,
                                                  .hidden_size = 2048,
                                                  .layers = 24});
  read_sliding_windows(keys, keys.flag("use_sliding_window", false), 0, config.layers);
  const MoeConfig moe = read_qwen_experts(keys, {128, 8, 768, keys.flag("norm_topk_prob", false)});
  const std::vector<std::int64_t> dense = keys.indices("mlp_only_layers", kMaxLayers);
  const std::int64_t step = keys.size("decoder_sparse_step", 1, kMaxLayers);
  for (std::int64_t i = step - 1; i < std::ssize(config.layers); i += step) {
    if (std::ranges::count(dense, i) > 0) continue;
    config.layers[i].moe = moe;
    config.layers[i].mlp = {};
  }
  return config;
}

}  // namespace longreach::models
