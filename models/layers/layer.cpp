#include "models/layers/layer.h"

namespace longreach::models {

using kernels::ConstMatrix;
using kernels::Matrix;

Mlp::Mlp(WeightBuilder& builder, const MlpConfig& config, std::int64_t inputs, std::int64_t outputs,
         MatrixKind down_kind)
    : gelu(config.gelu) {
  const std::int64_t size = config.intermediate_size;
  const Slice own = builder.deal_columns(size);
  std::vector<Linear::Outputs> stack;
  const std::int64_t gate_rows = config.gate.weight == config.up.weight ? size : 0;
  if (!gelu) stack.push_back({config.gate, gate_rows + size, own});
  stack.push_back({config.up, gate_rows + size, {gate_rows + own.first, own.count}});
  up = Linear::column_parallel(builder, stack, inputs);
  down = Linear::row_parallel(builder, {config.down, size, own, {}, config.output_scale, down_kind}, outputs);
}

Matrix Mlp::activate(kernels::Device& device, ConstMatrix in, Matrix buffer) const {
  const Matrix out = corner(buffer, in.rows, down.matrix.inputs);
  if (out.cols == 0) return out;
  if (gelu) {
    device.matmul(in, up.matrix, out, kernels::Write::kOverwrite);
    device.gelu(up.bias, *gelu, out);
  } else {
    device.silu_gate(out, up.forward(device, in, buffer).slice_cols(out.cols, out.cols));
  }
  return out;
}

// Each struct is taken apart by a binding, so that a new field stops the build until it is added, or not.
void LayerConfig::add_to(Fingerprint& fingerprint) const {
  const auto& [own_attention, own_mlp, first_norm, second_norm] = *this;
  const auto& [heads, rope, logit_scale, sliding_window, layout, query, key, value, query_key_value, output,
               attention_scale, query_norm, key_norm, norms_across_heads] = own_attention;
  const auto& [intermediate_size, gelu, gate, up, down, mlp_scale] = own_mlp;
  const auto& [frequencies, rope_scale] = rope;
  fingerprint.add(heads.query_heads, heads.kv_heads, heads.dim, intermediate_size);
  fingerprint.add_bytes(std::as_bytes(std::span(frequencies)));
  if (rope_scale != 1) fingerprint.add("rope scale").add(rope_scale);
  if (logit_scale != 1) fingerprint.add("logit scale").add(logit_scale);
  if (sliding_window) fingerprint.add("sliding window").add(*sliding_window);
  if (!query_norm.empty()) fingerprint.add(norms_across_heads ? "norms across heads" : "head norms");
  if (layout == AttentionConfig::Layout::kGroupedByKvHead) fingerprint.add("grouped by KV head");
  if (gelu) fingerprint.add("gelu").add(*gelu);
}

Layer::Layer(WeightBuilder& builder, const LayerConfig& config, const Options& options)
    : attention_norm(builder, config.attention_norm, options.hidden_size, options.norm_epsilon),
      attention(builder, config.attention, options.hidden_size, options.norm_epsilon, options.products),
      mlp_norm(builder, config.mlp_norm, options.hidden_size, options.norm_epsilon),
      mlp(builder, config.mlp, options.hidden_size, options.hidden_size, options.down_kind) {}

void Layer::feed_forward(const ParallelDevice& parallel, Matrix residual, Matrix normed,
                         Matrix intermediate) const {
  kernels::Device& device = parallel.device;
  if (!mlp.gelu && mlp.down.scale == nullptr)
    return mlp.down.add_swiglu_to(parallel, mlp.up, mlp_norm.before_product(device, residual, normed),
                                  residual, intermediate);
  const Matrix activated = mlp.activate(device, mlp_norm.forward(device, residual, normed), intermediate);
  mlp.down.add_to(parallel, activated, residual, normed);
}

}  // namespace longreach::models
