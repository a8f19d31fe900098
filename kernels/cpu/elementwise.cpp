#include <cmath>
#include <limits>

#include "kernels/cpu/device.h"

LONGREACH_BEGIN_ISA
namespace {

// Formula 7.1.26 of Abramowitz and Stegun, whose erf is within 1.5e-7.
Floats normal_share_below(Floats x) {
  const Floats t = 1 / fma(abs(x), splat(0.3275911F * 0.70710678F), splat(1));
  Floats series = splat(1.061405429F);
  for (const float term : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    series = fma(series, t, splat(term));
  const Floats tail = series * t * exp(x * x * -0.5F) * 0.5F;
  return x < 0 ? tail : 1 - tail;
}

// (1 + tanh(y)) / 2 is the logistic function of 2y.
Floats tanh_share_below(Floats x) {
  const Floats minus_twice = x * fma(x * x, splat(-1.59576912F * 0.044715F), splat(-1.59576912F));
  return 1 / (1 + exp(min(minus_twice, splat(60))));
}

}  // namespace

void CpuDevice::rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) {
  for_each_row(in, [&](std::int64_t r) {
    const std::int64_t cols = in.cols;
    const float* from = in.row(r);
    float* to = out.row(r);
    Floats squares{};
    for (std::int64_t c = 0; c < cols; c += kLanes) {
      const Floats x = load_some(from + c, cols - c);
      squares = fma(x, x, squares);
    }
    const float scale = 1 / std::sqrt(sum_of(squares) / static_cast<float>(cols) + epsilon);
    for (std::int64_t c = 0; c < cols; c += kLanes)
      store_some(to + c, load_some(from + c, cols - c) * scale * load_some(weight + c, cols - c), cols - c);
  });
}

void CpuDevice::add_bias(const float* bias, Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    const std::int64_t cols = rows.cols;
    float* row = rows.row(r);
    for (std::int64_t c = 0; c < cols; c += kLanes)
      store_some(row + c, load_some(bias + c, cols - c) + load_some(row + c, cols - c), cols - c);
  });
}

void CpuDevice::silu_gate(Matrix gate, ConstMatrix up) {
  for_each_row(gate, [&](std::int64_t r) {
    const std::int64_t cols = gate.cols;
    float* gates = gate.row(r);
    const float* ups = up.row(r);
    for (std::int64_t c = 0; c < cols; c += kLanes) {
      const Floats x = load_some(gates + c, cols - c);
      store_some(gates + c, x / (1 + exp(min(-x, splat(60)))) * load_some(ups + c, cols - c), cols - c);
    }
  });
}

void CpuDevice::layer_norm(ConstMatrix in, const float* weight, const float* bias, float epsilon,
                           Matrix out) {
  for_each_row(in, [&](std::int64_t r) {
    const std::int64_t cols = in.cols;
    const float* from = in.row(r);
    float* to = out.row(r);
    Floats sums{};
    for (std::int64_t c = 0; c < cols; c += kLanes) sums += load_some(from + c, cols - c);
    const float mean = sum_of(sums) / static_cast<float>(cols);
    Floats squares{};
    for (std::int64_t c = 0; c < cols; c += kLanes) {
      const Floats x = keep_first(load_some(from + c, cols - c) - mean, cols - c, 0);
      squares = fma(x, x, squares);
    }
    const float scale = 1 / std::sqrt(sum_of(squares) / static_cast<float>(cols) + epsilon);
    for (std::int64_t c = 0; c < cols; c += kLanes) {
      const Floats x = (load_some(from + c, cols - c) - mean) * scale;
      store_some(to + c, fma(x, load_some(weight + c, cols - c), load_some(bias + c, cols - c)), cols - c);
    }
  });
}

void CpuDevice::gelu(const float* bias, Gelu form, Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    const std::int64_t cols = rows.cols;
    float* row = rows.row(r);
    for (std::int64_t c = 0; c < cols; c += kLanes) {
      const Floats x = load_some(row + c, cols - c) + load_some(bias + c, cols - c);
      store_some(row + c, x * (form == Gelu::kErf ? normal_share_below(x) : tanh_share_below(x)), cols - c);
    }
  });
}

void CpuDevice::softmax(std::span<float> row, float outside) const {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const std::int64_t cols = std::ssize(row);
  const auto logits = [&](std::int64_t c) {
    return keep_first(load_some(&row[c], cols - c), cols - c, kLowest);
  };
  Floats peaks = splat(kLowest);
  for (std::int64_t c = 0; c < cols; c += kLanes) peaks = max(peaks, logits(c));
  const float peak = std::max(max_of(peaks), outside);
  Floats totals{};
  for (std::int64_t c = 0; c < cols; c += kLanes) {
    const Floats weights = exp(logits(c) - peak);
    store_some(&row[c], weights, cols - c);
    totals += weights;
  }
  const float scale = 1 / (sum_of(totals) + std::exp(outside - peak));
  for (float& x : row) x *= scale;
}

LONGREACH_END_ISA
