#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/reference/device.h"

namespace longreach::kernels::reference {
namespace {

void convolve(const DeltaLayer& layer, const RecurrentChunk& chunk, const DeltaRows& rows, std::int64_t row) {
  const DeltaShape& shape = layer.shape;
  float* out = rows.convolved.row(chunk.first_row + row);
  for (std::int64_t c = 0; c < shape.channels(); ++c) {
    float sum = 0;
    for (std::int64_t tap = 0; tap < shape.taps; ++tap)
      sum += layer.convolution[tap * shape.channels() + c] *
             delta_input(layer, chunk, rows.inputs, row + tap + 1 - shape.taps, c);
    out[c] = sum / (1 + std::exp(-sum));
  }
  for (float* head = out; head < out + 2 * shape.key_width(); head += shape.key_dim) {
    const float length = std::sqrt(std::inner_product(head, head + shape.key_dim, head, kDeltaEpsilon));
    for (float& x : std::span(head, shape.key_dim)) x /= length;
  }
}

// One column of one head's matrix, through the chunk's rows.
void follow_column(const DeltaLayer& layer, const RecurrentChunk& chunk, const DeltaRows& rows,
                   std::int64_t column) {
  const DeltaShape& shape = layer.shape;
  const std::int64_t head = column / shape.value_dim;
  const std::int64_t offset = layer.state_offset + column * shape.key_dim;
  const std::span state(chunk.after + offset, shape.key_dim);
  for (std::int64_t i = 0; i < shape.key_dim; ++i)
    state[i] = chunk.before != nullptr ? chunk.before[offset + i] : 0;
  for (std::int64_t r = chunk.first_row; r < chunk.first_row + chunk.rows; ++r) {
    const float* query = rows.convolved.row(r) + head / shape.group() * shape.key_dim;
    const float* key = query + shape.key_width();
    const float value = rows.convolved.row(r)[2 * shape.key_width() + column];
    for (float& x : state) x *= rows.gates.row(r)[shape.value_heads + head];
    const float change =
        rows.gates.row(r)[head] * (value - std::inner_product(state.begin(), state.end(), key, 0.0F));
    for (std::int64_t i = 0; i < shape.key_dim; ++i) state[i] += key[i] * change;
    rows.out.row(r)[column] = std::inner_product(state.begin(), state.end(), query, 0.0F) /
                              std::sqrt(static_cast<float>(shape.key_dim));
  }
}

}  // namespace

void ReferenceDevice::settle_delta_gates(const DeltaLayer& layer, float* gates) {
  for (std::int64_t head = 0; head < layer.shape.value_heads; ++head) {
    gates[head] = 1 / (1 + std::exp(-gates[head]));
    float& decay = gates[layer.shape.value_heads + head];
    const float time = decay + layer.time_bias[head];
    const float softplus = std::max(time, 0.0F) + std::log1p(std::exp(-std::abs(time)));
    decay = std::exp(-std::exp(layer.log_rate[head]) * softplus);
  }
}

void ReferenceDevice::remember_delta_inputs(const DeltaLayer& layer, const RecurrentChunk& chunk,
                                            ConstMatrix inputs) {
  float* next = chunk.after + layer.state_offset + layer.shape.matrix_floats();
  for (std::int64_t row = chunk.rows + 1 - layer.shape.taps; row < chunk.rows; ++row) {
    for (std::int64_t c = 0; c < inputs.cols; ++c) *next++ = delta_input(layer, chunk, inputs, row, c);
  }
}

void ReferenceDevice::gated_delta(const DeltaLayer& layer, const DeltaRows& rows) {
  for (const RecurrentChunk& chunk : std::span(rows.chunks, rows.count)) {
    for (std::int64_t row = 0; row < chunk.rows; ++row) {
      convolve(layer, chunk, rows, row);
      settle_delta_gates(layer, rows.gates.row(chunk.first_row + row));
    }
    remember_delta_inputs(layer, chunk, rows.inputs);
    pool_.for_each(layer.shape.value_width(),
                   [&](std::int64_t column, int /*thread*/) { follow_column(layer, chunk, rows, column); });
  }
}

}  // namespace longreach::kernels::reference
