#include "kernels/device.h"

namespace longreach::kernels {

void Device::project(const Product& product) {
  const auto& [in, weights, out, write, bias, norm, gate] = product;
  if (norm.weight != nullptr) rms_norm(in, norm.weight, norm.epsilon, norm.buffer);
  matmul(norm.weight != nullptr ? norm.buffer : in, weights, out, write);
  if (bias != nullptr) add_bias(bias, out);
}

void Device::gated_mlp(const Product& up, const Weights& down, Matrix out, Write write) {
  project(up);
  const Matrix gates = up.out.slice_cols(0, down.inputs);
  apply_gate(up.gate, gates, up.out.slice_cols(down.inputs, down.inputs), gates);
  matmul(gates, down, out, write);
}

}  // namespace longreach::kernels
