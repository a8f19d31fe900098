#include "models/decoder/layer.h"

#include <cmath>

namespace longreach::models {
namespace {

using kernels::ConstMatrix;
using kernels::Gate;
using kernels::Matrix;
using kernels::Write;

// The last matrix of an MLP makes the few huge activations in a model's first layers, and undoes them in its
// last. Rounding there costs the most: in SmolLM2, a sixth to two fifths of all that int4 loses.
MatrixKind down_kind(std::int64_t layer, std::int64_t layers) {
  return layer < 4 || layer >= layers - 2 ? MatrixKind::kSensitive : MatrixKind::kUsual;
}

void add_normed(kernels::Device& device, const Norm& norm, Matrix rows, Matrix sum) {
  device.add_scaled(norm.forward(device, rows, rows), nullptr, sum);
}

}  // namespace

DecoderLayer::DecoderLayer(WeightBuilder& builder, const DecoderConfig& model,
                           std::span<const DecoderLayer> earlier)
    : mixer_norm(builder, model.layers[earlier.size()].attention_norm, model.hidden_size, model.norm_style()),
      state_end_(earlier.empty() ? 0 : earlier.back().state_end_) {
  const LayerConfig& config = model.layers[earlier.size()];
  const std::int64_t size = model.hidden_size;
  const NormStyle style = model.norm_style();
  const auto norm = [&](const TensorNames& names) { return Norm(builder, names, size, style); };
  if (config.delta_net) {
    state_end_ += delta_net.emplace(builder, *config.delta_net, size, style.epsilon, state_end_)
                      .recurrence.shape.state_floats();
  } else {
    const std::optional<std::int64_t> source = config.attention.kv_source;
    attention.emplace(builder, config.attention, size, style, Attention::Products::kOne,
                      source ? &*earlier[*source].attention : nullptr);
  }
  mixer_output_norm = Norm::if_named(builder, config.attention_output_norm, size, style);

  const MatrixKind kind = down_kind(std::ssize(earlier), std::ssize(model.layers));
  mlp_norm = norm(config.mlp_norm);
  if (config.mlp.intermediate_size > 0) mlp.emplace(builder, config.mlp, size, size, kind);
  if (config.moe) moe.emplace(builder, *config.moe, size, kind);
  if (const auto& names = config.mixture_norms) {
    mixture_norms_ = {{builder, names->router, size, style, 1 / std::sqrt(static_cast<float>(size))},
                      norm(names->experts_input),
                      norm(names->experts_output),
                      norm(names->mlp_output)};
  }
  mlp_output_norm = Norm::if_named(builder, config.mlp_output_norm, size, style);

  if (const std::int64_t width = model.layer_inputs.size; width > 0) {
    layer_input_ = {std::ssize(earlier) * width, Linear::whole(builder, config.layer_input.gate, width, size),
                    Linear::whole(builder, config.layer_input.projection, size, width),
                    norm(config.layer_input.norm)};
  }
  if (!config.output_scalar.empty()) output_scalar_ = builder.values({vector_slice(config.output_scalar, 1)});
}

void DecoderLayer::finish(const ParallelDevice& parallel, ConstMatrix mixed, Matrix residual,
                          const Activations& space) const {
  kernels::Device& device = parallel.device;
  const Linear& output = attention ? attention->output : delta_net->output;
  if (mixer_output_norm) {
    add_normed(device, *mixer_output_norm, output.all_reduce(parallel, mixed, space.branch), residual);
  } else {
    output.add_to(parallel, mixed, residual, {});
  }
  if (mlp_output_norm) {
    const Matrix branch = space.branch.slice_rows(0, residual.rows);
    feed_forward(parallel, residual, space, branch, Write::kOverwrite);
    add_normed(device, *mlp_output_norm, branch, residual);
  } else {
    feed_forward(parallel, residual, space, residual, Write::kAdd);
  }
  if (layer_input_) add_layer_input(device, residual, space);
  if (output_scalar_ != nullptr)
    device.apply_gate({Gate::Form::kLinear}, {output_scalar_, residual.rows, 1, 0}, residual, residual);
}

void DecoderLayer::feed_forward(const ParallelDevice& parallel, ConstMatrix in, const Activations& space,
                                Matrix out, Write write) const {
  kernels::Device& device = parallel.device;
  if (!moe || mixture_norms_) {
    mlp->forward(parallel, mlp_norm->before_product(device, in, space.normed), space.projected, out, write);
    if (moe) add_normed_experts(parallel, in, space, out);
    return;
  }
  const Matrix normed = mlp_norm->forward(device, in, space.normed);
  const Moe::Buffers buffers{space.gates, space.chosen};
  const ConstMatrix shared_logits = moe->route(device, normed, buffers);
  sum_across(parallel, true, out, write, [&](Write own) {
    if (own == Write::kOverwrite) device.zero(out.extent());
    moe->add_to(device, normed, buffers, out);
    if (!mlp || mlp->down.matrix.inputs == 0) return;
    const Matrix activated = mlp->activate(device, normed, space.projected);
    if (shared_logits.cols > 0)
      device.apply_gate({Gate::Form::kSigmoid}, shared_logits, activated, activated);
    device.matmul(activated, mlp->down.matrix, out, Write::kAdd);
  });
}

// `out` has the MLP's result.
void DecoderLayer::add_normed_experts(const ParallelDevice& parallel, ConstMatrix in,
                                      const Activations& space, Matrix out) const {
  kernels::Device& device = parallel.device;
  const Moe::Buffers buffers{space.gates, space.chosen};
  moe->route(device, mixture_norms_->router.before_product(device, in, space.normed), buffers);
  const Matrix branch = space.experts_branch.slice_rows(0, in.rows);
  device.zero(branch.extent());
  moe->add_to(device, mixture_norms_->experts_input.forward(device, in, space.normed), buffers, branch);
  parallel.link.all_reduce(branch.extent());
  add_normed(device, mixture_norms_->experts_output, branch,
             mixture_norms_->mlp_output.forward(device, out, out));
}

void DecoderLayer::add_layer_input(kernels::Device& device, Matrix residual, const Activations& space) const {
  const auto& [first_column, gate, projection, norm] = *layer_input_;
  const Matrix gates = gate.forward(device, residual, space.projected);
  device.apply_gate({Gate::Form::kGelu}, gates,
                    space.layer_inputs.slice_rows(0, gates.rows).slice_cols(first_column, gates.cols), gates);
  add_normed(device, norm, projection.forward(device, gates, space.branch), residual);
}

}  // namespace longreach::models
