#include "models/layers/moe.h"

namespace longreach::models {

Moe::Moe(WeightBuilder& builder, const MoeConfig& config, std::int64_t hidden_size, MatrixKind down_kind)
    : active(config.active),
      routing{config.softmax_among_chosen},
      experts{.count = config.experts, .gate = config.gating} {
  std::vector<Linear::Outputs> logits{{config.router, config.experts, {0, config.experts}}};
  if (!config.shared_gate.weight.empty()) logits.push_back({config.shared_gate, 1, {0, 1}});
  router = Linear::column_parallel(builder, logits, hidden_size, MatrixKind::kExact);
  if (!config.expert_scales.empty())
    routing.scales = builder.values({vector_slice(config.expert_scales, config.experts)});

  const ExpertTensors& form = config.forms.front();
  const std::int64_t size = config.intermediate_size;
  const Slice own = builder.deal_columns(size);
  const auto matrix = [&](const std::string& name, std::int64_t outputs, std::int64_t inputs, Slice rows,
                          Slice cols) {
    return TensorSlice{.name = name,
                       .shape = form.transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs},
                       .rows = rows,
                       .cols = cols,
                       .transposed = form.transposed,
                       .experts = config.experts};
  };
  const auto bias = [&](const std::string& name, std::int64_t outputs, Slice part) {
    TensorSlice slice = vector_slice(name, outputs, part);
    slice.experts = config.experts;
    return slice;
  };

  const bool joined = form.gate.weight == form.up.weight;
  std::vector<TensorSlice> weights;
  std::vector<TensorSlice> biases;
  for (const std::int64_t half : {0, 1}) {
    const TensorNames& names = half == 0 ? form.gate : form.up;
    const Slice rows{own.first + (joined && !form.interleaved ? half * size : 0), own.count};
    const Order order =
        form.interleaved ? Order([half](std::int64_t row) { return 2 * row + half; }) : Order();
    const std::int64_t outputs = joined ? 2 * size : size;
    weights.emplace_back(matrix(names.weight, outputs, hidden_size, rows, {0, hidden_size})).row_order =
        order;
    if (!names.bias.empty()) biases.emplace_back(bias(names.bias, outputs, rows)).col_order = order;
  }
  experts.up = builder.expert_matrix(std::move(weights), MatrixKind::kUsual, active);
  if (!biases.empty()) experts.up.bias = builder.values(std::move(biases));
  experts.down = builder.expert_matrix({matrix(form.down.weight, hidden_size, size, {0, hidden_size}, own)},
                                       down_kind, active);
  // The ranks' parts are added up, so only one has this.
  if (!form.down.bias.empty() && own.holds(0))
    experts.down.bias = builder.values({bias(form.down.bias, hidden_size, {0, hidden_size})});
}

kernels::ConstMatrix Moe::route(kernels::Device& device, const NormedRows& in, const Buffers& buffers) const {
  const kernels::Matrix logits = router.forward(device, in, buffers.logits);
  device.route(logits.slice_cols(0, experts.count), routing, {buffers.chosen, logits.rows, active});
  return logits.slice_cols(experts.count, logits.cols - experts.count);
}

void Moe::add_to(kernels::Device& device, kernels::ConstMatrix in, const Buffers& buffers,
                 kernels::Matrix out) const {
  if (experts.down.first.inputs > 0) device.mix_experts(in, experts, {buffers.chosen, in.rows, active}, out);
}

}  // namespace longreach::models
