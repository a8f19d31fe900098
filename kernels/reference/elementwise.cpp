#include <algorithm>
#include <atomic>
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
  for_each_row(rows, [&](std::int64_t r) {
    std::transform(bias, bias + rows.cols, rows.row(r), rows.row(r), std::plus());
  });
}

void ReferenceDevice::silu_gate(Matrix gate, ConstMatrix up) {
  for_each_row(gate, [&](std::int64_t r) {
    float* x = gate.row(r);
    for (std::int64_t c = 0; c < gate.cols; ++c) x[c] = x[c] / (1 + std::exp(-x[c])) * up.row(r)[c];
  });
}

void ReferenceDevice::find_not_finite(std::span<const Half> values, std::int32_t* found) {
  std::atomic<std::int32_t> any = 0;
  pool_.for_ranges(std::ssize(values), kGrain, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    if (!std::ranges::all_of(values.subspan(begin, end - begin), is_finite)) any = 1;
  });
  *found = any;
}

}  // namespace longreach::kernels::reference
