#include "models/layers/delta_net.h"

namespace longreach::models {
namespace {

// Where the checkpoint has each of `dim` channels of each head of values, after `first` others.
Order value_order(const DeltaNetConfig& config, std::int64_t dim, std::int64_t first = 0) {
  if (!config.as_gguf) return {};
  return [=, shape = config.shape](std::int64_t index) {
    if (index < first) return index;
    const std::int64_t head = (index - first) / dim;
    return first + (head % shape.group() * shape.key_heads + head / shape.group()) * dim +
           (index - first) % dim;
  };
}

}  // namespace

DeltaNet::DeltaNet(WeightBuilder& builder, const DeltaNetConfig& config, std::int64_t hidden_size,
                   float norm_epsilon, std::int64_t state_offset)
    : norm_epsilon_(norm_epsilon) {
  const kernels::DeltaShape& all = config.shape;
  const Slice key_heads = builder.deal_heads(all.key_heads, all.group() * all.value_dim);
  const Slice value_heads = key_heads.times(all.group());
  const Slice keys = key_heads.times(all.key_dim);
  const Slice values = value_heads.times(all.value_dim);
  const std::array channels{keys, Slice{all.key_width() + keys.first, keys.count},
                            Slice{2 * all.key_width() + values.first, values.count}};
  const Order channel_order = value_order(config, all.value_dim, 2 * all.key_width());

  const std::int64_t before_gate = config.gate.weight == config.query_key_value.weight ? all.channels() : 0;
  const std::int64_t gate_rows = before_gate + all.value_width();
  std::vector<Linear::Outputs> stack;
  stack.reserve(channels.size() + 1);
  for (const Slice part : channels)
    stack.push_back(
        {config.query_key_value, before_gate > 0 ? gate_rows : all.channels(), part, {}, channel_order});
  stack.push_back({config.gate,
                   gate_rows,
                   {before_gate + values.first, values.count},
                   {},
                   value_order(config, all.value_dim, before_gate)});
  projection_ = Linear::column_parallel(builder, stack, hidden_size);

  // An error in a decay adds up over many tokens, so these are exact.
  const std::int64_t before_decay = config.decay.weight == config.beta.weight ? all.value_heads : 0;
  const auto for_heads = [&](const TensorNames& names, std::int64_t first) {
    return Linear::Outputs{names,
                           before_decay + all.value_heads,
                           {first + value_heads.first, value_heads.count},
                           {},
                           value_order(config, 1, first)};
  };
  gates_ =
      Linear::column_parallel(builder, {for_heads(config.beta, 0), for_heads(config.decay, before_decay)},
                              hidden_size, MatrixKind::kExact);

  std::vector<TensorSlice> taps;
  for (std::int64_t tap = 0; tap < all.taps; ++tap) {
    for (const Slice part : channels) {
      const auto of_tap = [=, count = all.taps](std::int64_t channel) {
        return (channel_order ? channel_order(channel) : channel) * count + tap;
      };
      taps.push_back({.name = config.convolution,
                      .shape = {all.channels(), all.taps},
                      .rows = {0, 1},
                      .cols = part,
                      .row_size = all.channels() * all.taps,
                      .col_order = of_tap});
    }
  }
  const auto for_each_head = [&](const std::string& name, bool as_logarithm) {
    TensorSlice slice = vector_slice(name, all.value_heads, value_heads);
    slice.col_order = value_order(config, 1);
    slice.as_logarithm = as_logarithm;
    return builder.values({std::move(slice)});
  };
  recurrence = {{key_heads.count, value_heads.count, all.key_dim, all.value_dim, all.taps},
                builder.values(std::move(taps)),
                for_each_head(config.log_rate, config.as_gguf),
                for_each_head(config.time_bias, false),
                state_offset};

  TensorSlice norm = vector_slice(config.norm, all.value_dim, Slice{0, values.count});
  norm.col_order = [dim = all.value_dim](std::int64_t index) { return index % dim; };
  norm_ = builder.values({std::move(norm)});
  output = Linear::row_parallel(builder,
                                {config.output,
                                 all.value_width(),
                                 values,
                                 {},
                                 {},
                                 MatrixKind::kUsual,
                                 value_order(config, all.value_dim)},
                                hidden_size);
}

kernels::Matrix DeltaNet::forward(kernels::Device& device, const NormedRows& in, RecurrentChunks chunks,
                                  const Buffers& buffers) const {
  const kernels::DeltaShape& shape = recurrence.shape;
  const kernels::Matrix out = corner(buffers.out, in.rows.rows, shape.value_width());
  if (out.cols == 0) return out;
  const kernels::Matrix projected = projection_.forward(device, in, buffers.projected);
  device.gated_delta(recurrence,
                     {chunks.data(), std::ssize(chunks), projected.slice_cols(0, shape.channels()),
                      gates_.forward(device, in, buffers.gates),
                      corner(buffers.convolved, out.rows, shape.channels()), out});
  device.norm_heads(shape.value_dim, norm_, norm_epsilon_, out);
  device.apply_gate({}, projected.slice_cols(shape.channels(), out.cols), out, out);
  return out;
}

}  // namespace longreach::models
