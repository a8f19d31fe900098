#include <fmt/core.h>

#include <algorithm>

#include "models/families/family.h"

namespace longreach::models {
namespace {

DeltaNetConfig read_delta_net(const ConfigKeys& keys) {
  const kernels::DeltaShape shape{keys.size("linear_num_key_heads", 16, kMaxHeads),
                                  keys.size("linear_num_value_heads", 32, kMaxHeads),
                                  read_head_size(keys, "linear_key_head_dim", 128, kernels::kMaxDeltaKeyDim),
                                  read_head_size(keys, "linear_value_head_dim", 128),
                                  keys.size("linear_conv_kernel_dim", 4, kernels::kMaxConvolutionTaps)};
  if (shape.value_heads % shape.key_heads != 0)
    keys.refuse("linear_num_value_heads",
                fmt::format("expected a multiple of linear_num_key_heads, {}", shape.key_heads));
  return {.shape = shape,
          .query_key_value = {"linear_attn.in_proj_qkv.weight"},
          .gate = {"linear_attn.in_proj_z.weight"},
          .beta = {"linear_attn.in_proj_b.weight"},
          .decay = {"linear_attn.in_proj_a.weight"},
          .output = {"linear_attn.out_proj.weight"},
          .convolution = "linear_attn.conv1d.weight",
          .log_rate = "linear_attn.A_log",
          .time_bias = "linear_attn.dt_bias",
          .norm = "linear_attn.norm.weight"};
}

DecoderConfig read_hybrid(const ConfigKeys& keys, std::int64_t hidden_size, std::int64_t layers,
                          std::int64_t kv_heads) {
  refuse_biases(keys);
  if (!keys.flag("attn_output_gate", true)) keys.refuse("attn_output_gate", "only true is supported");
  // For text, the three positions of its rope are the same.
  DecoderConfig config = read_llama_like(keys, {.vocabulary = 248320,
                                                .intermediate_size = 12288,
                                                .trained_length = 32768,
                                                .kv_heads = kv_heads,
                                                .head_dim = 256,
                                                .hidden_size = hidden_size,
                                                .layers = layers,
                                                .query_heads = 16,
                                                .rotated_share = 0.25});
  config.norm_offset = 1;
  const DeltaNetConfig delta_net = read_delta_net(keys);
  const std::vector<bool> recurs = read_layer_types(
      keys, "linear_attention", keys.size("full_attention_interval", 4, kMaxLayers), config.layers.size());
  if (std::ranges::count(recurs, false) == 0)
    keys.refuse("layer_types", "expected a layer of full_attention");
  for (std::size_t i = 0; i < recurs.size(); ++i) {
    LayerConfig& layer = config.layers[i];
    add_head_norms(layer.attention);
    layer.attention.gated = true;
    if (!recurs[i]) continue;
    layer.attention = {};
    layer.delta_net = delta_net;
  }
  return config;
}

}  // namespace

// Qwen3, with gated DeltaNet in most layers, and a gate on the result of attention in the others.
DecoderConfig read_qwen3_5(const ConfigKeys& keys) { return read_hybrid(keys, 4096, 32, 4); }

// The same with experts, of which one is shared by all tokens.
DecoderConfig read_qwen3_5_moe(const ConfigKeys& keys) {
  DecoderConfig config = read_hybrid(keys, 2048, 40, 2);
  MoeConfig moe = read_qwen_experts(keys, {256, 8, 512});
  moe.shared_gate = {"mlp.shared_expert_gate.weight"};
  for (LayerConfig& layer : config.layers) {
    layer.moe = moe;
    layer.mlp = {.intermediate_size = keys.size("shared_expert_intermediate_size", 512, kMaxChannels),
                 .gate = {"mlp.shared_expert.gate_proj.weight"},
                 .up = {"mlp.shared_expert.up_proj.weight"},
                 .down = {"mlp.shared_expert.down_proj.weight"}};
  }
  return config;
}

}  // namespace longreach::models
