#include "models/families/family.h"

namespace longreach::models {

// Llama with biases, sink logits, a short window in every other layer, and experts with a gate of their own.
DecoderConfig read_gpt_oss(const ConfigKeys& keys) {
  if (!rope_section(keys)) keys.refuse("rope_scaling", "this architecture needs it");
  DecoderConfig config = read_llama_like(keys, {.vocabulary = 201088,
                                                .intermediate_size = 2880,
                                                .trained_length = 131072,
                                                .kv_heads = 8,
                                                .head_dim = 64,
                                                .hidden_size = 2880,
                                                .layers = 36,
                                                .query_heads = 64,
                                                .rope_theta = 150000,
                                                .norm_epsilon = 1e-5});
  read_rolling_windows(keys, 128, 2, config.layers);

  MoeConfig moe =
      read_experts(keys, {"num_experts", "num_experts_per_tok", "intermediate_size"}, {128, 4, 2880});
  moe.gating = {kernels::Gate::Form::kClamped, static_cast<float>(keys.positive("swiglu_alpha", 1.702)),
                static_cast<float>(keys.positive("swiglu_limit", 7))};
  moe.router = affine("mlp.router");
  const TensorNames both{"mlp.experts.gate_up_proj", "mlp.experts.gate_up_proj_bias"};
  // In MXFP4 they lie as other matrices do.
  moe.forms = {
      {both, both, {"mlp.experts.down_proj", "mlp.experts.down_proj_bias"}, true, !read_quantization(keys)}};

  const bool biased = keys.flag("attention_bias", true);
  for (LayerConfig& layer : config.layers) {
    layer.moe = moe;
    layer.mlp = {};
    layer.attention.query = affine("self_attn.q_proj", biased);
    layer.attention.key = affine("self_attn.k_proj", biased);
    layer.attention.value = affine("self_attn.v_proj", biased);
    layer.attention.output = affine("self_attn.o_proj", biased);
    layer.attention.sink_logits = "self_attn.sinks";
  }
  return config;
}

}  // namespace longreach::models
