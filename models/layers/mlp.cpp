#include "models/layers/mlp.h"

namespace longreach::models {

using kernels::Matrix;

Mlp::Mlp(WeightBuilder& builder, const MlpConfig& config, std::int64_t inputs, std::int64_t outputs,
         MatrixKind down_kind)
    : gelu(config.gelu), gating(config.gating) {
  const std::int64_t size = config.intermediate_size;
  const Slice own = builder.deal_columns(size);
  std::vector<Linear::Outputs> stack;
  const std::int64_t gate_rows = config.gate.weight == config.up.weight ? size : 0;
  if (!gelu) stack.push_back({config.gate, gate_rows + size, own});
  stack.push_back({config.up, gate_rows + size, {gate_rows + own.first, own.count}});
  up = Linear::column_parallel(builder, stack, inputs);
  down = Linear::row_parallel(builder, {config.down, size, own, {}, config.output_scale, down_kind}, outputs);
}

Matrix Mlp::activate(kernels::Device& device, const NormedRows& in, Matrix buffer) const {
  const Matrix out = corner(buffer, in.rows.rows, down.matrix.inputs);
  if (out.cols == 0) return out;
  if (gelu) {
    device.project({.in = in.rows, .weights = up.matrix, .out = out, .norm = in.norm});
    device.gelu(up.bias, *gelu, out);
  } else {
    device.apply_gate(gating, out, up.forward(device, in, buffer).slice_cols(out.cols, out.cols), out);
  }
  return out;
}

void Mlp::forward(const ParallelDevice& parallel, const NormedRows& in, Matrix buffer, Matrix out,
                  kernels::Write write) const {
  sum_across(parallel, down.matrix.inputs > 0, out, write, [&](kernels::Write own) {
    if (!up.more.empty())
      return parallel.device.matmul(activate(parallel.device, in, buffer), down.matrix, out, own);
    kernels::Product first = up.product(in, buffer);
    first.gate = gating;
    parallel.device.gated_mlp(first, down.matrix, out, own);
  });
}

}  // namespace longreach::models
