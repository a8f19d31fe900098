#include <algorithm>
#include <cmath>

#include "kernels/reference/device.h"

namespace longreach::kernels::reference {

void ReferenceDevice::rms_norm(ConstMatrix in, const float* gain, float epsilon, Matrix out) {
  for (std::int64_t r = 0; r < in.rows; ++r) {
    const float* x = in.row(r);
    double squares = 0;
    for (std::int64_t c = 0; c < in.cols; ++c) squares += double{x[c]} * x[c];
    const auto scale = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(in.cols) + epsilon));
    for (std::int64_t c = 0; c < in.cols; ++c) out.row(r)[c] = x[c] * scale * gain[c];
  }
}

void ReferenceDevice::add_bias(const float* bias, Matrix rows) {
  for (std::int64_t r = 0; r < rows.rows; ++r)
    std::transform(bias, bias + rows.cols, rows.row(r), rows.row(r), std::plus());
}

void ReferenceDevice::silu_gate(Matrix gate, ConstMatrix up) {
  pool_.for_each(gate.rows, [&](std::int64_t r, int /*thread*/) {
    float* x = gate.row(r);
    for (std::int64_t c = 0; c < gate.cols; ++c) x[c] = x[c] / (1 + std::exp(-x[c])) * up.row(r)[c];
  });
}

void ReferenceDevice::find_not_finite(std::span<const Half> values, std::int32_t* found) {
  *found = std::ranges::all_of(values, is_finite) ? 0 : 1;
}

}  // namespace longreach::kernels::reference
