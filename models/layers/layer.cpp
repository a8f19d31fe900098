#include "models/layers/layer.h"

namespace longreach::models {

using kernels::Matrix;

// Each struct is taken apart by a binding, so that a new field stops the build until it is added, or not.
void LayerConfig::add_to(Fingerprint& fingerprint) const {
  const auto& [own_attention, own_mlp, first_norm, second_norm, recurrence, mixture, third_norm, fourth_norm,
               more_norms, own_input, scalar] = *this;
  const auto& [heads, rope, logit_scale, sliding_window, rolls, kv_source, query_growth, rotated_channels,
               rotates_neighbours, layout, query, key, value, query_key_value, output, attention_scale,
               query_norm, key_norm, norms_across_heads, norms_values, gated, sink_logits] = own_attention;
  const auto& [intermediate_size, gelu, gate, up, down, mlp_scale, gating] = own_mlp;
  const auto& [frequencies, rope_scale, rotated_scale] = rope;
  fingerprint.add(heads.query_heads, heads.kv_heads, heads.dim, intermediate_size);
  fingerprint.add_bytes(std::as_bytes(std::span(frequencies)));
  if (rope_scale != 1) fingerprint.add("rope scale").add(rope_scale);
  if (rotated_scale != 1) fingerprint.add("rotated scale").add(rotated_scale);
  if (logit_scale != 1) fingerprint.add("logit scale").add(logit_scale);
  if (sliding_window) fingerprint.add(rolls ? "rolling window" : "sliding window").add(*sliding_window);
  if (kv_source) fingerprint.add("KV source").add(*kv_source);
  if (query_growth.rate != 0) fingerprint.add("query growth").add(query_growth.rate, query_growth.period);
  if (!query_norm.empty()) fingerprint.add(norms_across_heads ? "norms across heads" : "head norms");
  if (norms_values) fingerprint.add("value norms");
  if (layout == AttentionConfig::Layout::kGroupedByKvHead) fingerprint.add("grouped by KV head");
  if (gelu) fingerprint.add("gelu").add(*gelu);
  if (gating.form != kernels::Gate::Form::kSilu) fingerprint.add("gate").add(gating.form);
  if (recurrence) {
    const auto& [key_heads, value_heads, key_dim, value_dim, taps] = recurrence->shape;
    fingerprint.add("DeltaNet").add(key_heads, value_heads, key_dim, value_dim, taps, recurrence->as_gguf);
  }
  if (mixture) {
    const auto& [experts, active, size, among_chosen, own_gating, router, forms, scales, shared_gate] =
        *mixture;
    fingerprint.add("experts").add(experts, active, size, among_chosen, own_gating.form, own_gating.slope,
                                   own_gating.limit);
  }
}

std::int64_t LayerConfig::products(std::int64_t hidden_size) const {
  const kernels::HeadShape& heads = attention.heads;
  std::int64_t rows = (attention.gated ? 3 : 2) * heads.query_width() +
                      (attention.kv_source ? 0 : 2 * heads.kv_width()) + 3 * mlp.intermediate_size;
  if (delta_net) rows += delta_net->shape.channels() + 2 * delta_net->shape.value_width();
  if (moe) rows += moe->experts + 3 * moe->active * moe->intermediate_size;
  return rows * hidden_size;
}

Layer::Layer(WeightBuilder& builder, const LayerConfig& config, const Options& options)
    : attention_norm(builder, config.attention_norm, options.hidden_size, options.norm_epsilon),
      attention(builder, config.attention, options.hidden_size, options.norm_epsilon, options.products),
      mlp_norm(builder, config.mlp_norm, options.hidden_size, options.norm_epsilon),
      mlp(builder, config.mlp, options.hidden_size, options.hidden_size) {}

void Layer::feed_forward(const ParallelDevice& parallel, Matrix residual, Matrix normed,
                         Matrix intermediate) const {
  kernels::Device& device = parallel.device;
  const Matrix activated = mlp.activate(device, mlp_norm.forward(device, residual, normed), intermediate);
  mlp.down.add_to(parallel, activated, residual, normed);
}

}  // namespace longreach::models
