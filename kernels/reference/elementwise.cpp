#include <algorithm>
#include <atomic>
#include <cmath>
#include <numbers>
#include <numeric>

#include "kernels/reference/device.h"

namespace longreach::kernels::reference {
namespace {

double gelu_of(double x, Gelu form) {
  const double gate = form == Gelu::kErf
                          ? std::erf(x / std::numbers::sqrt2)
                          : std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
  return x * (1 + gate) / 2;
}

float gated(const Gate& gate, float x, float up) {
  switch (gate.form) {
    case Gate::Form::kSilu:
      return x / (1 + std::exp(-x)) * up;
    case Gate::Form::kGelu:
      return static_cast<float>(gelu_of(x, Gelu::kTanh)) * up;
    case Gate::Form::kSigmoid:
      return up / (1 + std::exp(-x));
    case Gate::Form::kLinear:
      return x * up;
    case Gate::Form::kClamped:
      break;
  }
  x = std::min(x, gate.limit);
  return x / (1 + std::exp(-gate.slope * x)) * (std::clamp(up, -gate.limit, gate.limit) + 1);
}

}  // namespace

void ReferenceDevice::rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) {
  for (std::int64_t r = 0; r < in.rows; ++r) {
    const float* x = in.row(r);
    double squares = 0;
    for (std::int64_t c = 0; c < in.cols; ++c) squares += double{x[c]} * x[c];
    const auto scale = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(in.cols) + epsilon));
    for (std::int64_t c = 0; c < in.cols; ++c) out.row(r)[c] = x[c] * scale * weight[c];
  }
}

void ReferenceDevice::add_bias(const float* bias, Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    std::transform(bias, bias + rows.cols, rows.row(r), rows.row(r), std::plus());
  });
}

void ReferenceDevice::scale_rows(float factor, Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    for (std::int64_t c = 0; c < rows.cols; ++c) rows.row(r)[c] *= factor;
  });
}

void ReferenceDevice::norm_heads(std::int64_t dim, const float* weight, float epsilon, Matrix rows) {
  const std::vector<float> ones(dim, 1);
  for (std::int64_t first = 0; first < rows.cols; first += dim) {
    const Matrix head = rows.slice_cols(first, dim);
    rms_norm(head, weight != nullptr ? weight + first : ones.data(), epsilon, head);
  }
}

void ReferenceDevice::apply_gate(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out) {
  for_each_row(out, [&](std::int64_t r) {
    for (std::int64_t c = 0; c < out.cols; ++c)
      out.row(r)[c] = gated(gate, gates.row(r)[gates.cols > 1 ? c : 0], up.row(r)[c]);
  });
}

void ReferenceDevice::soft_cap(float cap, Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    for (float& x : std::span(rows.row(r), rows.cols)) x = cap * std::tanh(x / cap);
  });
}

void ReferenceDevice::layer_norm(ConstMatrix in, const float* weight, const float* bias, float epsilon,
                                 Matrix out) {
  const auto cols = static_cast<double>(in.cols);
  for_each_row(in, [&](std::int64_t r) {
    const float* x = in.row(r);
    const double mean = std::accumulate(x, x + in.cols, 0.0) / cols;
    double squares = 0;
    for (std::int64_t c = 0; c < in.cols; ++c) squares += (x[c] - mean) * (x[c] - mean);
    const double scale = 1 / std::sqrt(squares / cols + epsilon);
    for (std::int64_t c = 0; c < in.cols; ++c)
      out.row(r)[c] = static_cast<float>((x[c] - mean) * scale * weight[c] + bias[c]);
  });
}

void ReferenceDevice::gelu(const float* bias, Gelu form, Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    for (std::int64_t c = 0; c < rows.cols; ++c)
      rows.row(r)[c] = static_cast<float>(gelu_of(rows.row(r)[c] + bias[c], form));
  });
}

void ReferenceDevice::add_scaled(ConstMatrix in, const float* scale, Matrix out) {
  for_each_row(in, [&](std::int64_t r) {
    for (std::int64_t c = 0; c < in.cols; ++c)
      out.row(r)[c] += in.row(r)[c] * (scale != nullptr ? scale[c] : 1);
  });
}

void ReferenceDevice::zero(std::span<float> values) { std::ranges::fill(values, 0.0F); }

void ReferenceDevice::sum_squares(ConstMatrix in, float* sums) {
  for_each_row(in, [&](std::int64_t r) {
    sums[r] = std::transform_reduce(in.row(r), in.row(r) + in.cols, in.row(r), 0.0F);
  });
}

void ReferenceDevice::rms_scale(const float* sums, std::int64_t width, const float* weight, float epsilon,
                                Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    const float scale = 1 / std::sqrt(sums[r] / static_cast<float>(width) + epsilon);
    for (std::int64_t c = 0; c < rows.cols; ++c) rows.row(r)[c] = rows.row(r)[c] * scale * weight[c];
  });
}

void ReferenceDevice::find_not_finite(std::span<const Half> values, std::int32_t* found) {
  std::atomic<std::int32_t> any = 0;
  pool_.for_ranges(std::ssize(values), kGrain, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    // With no early exit, the loop is vectorised.
    Half bad = 0;
    for (const Half value : values.subspan(begin, end - begin)) bad |= is_finite(value) ? 0 : 1;
    if (bad != 0) any = 1;
  });
  *found = any;
}

}  // namespace longreach::kernels::reference
