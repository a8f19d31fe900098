#include <cmath>
#include <limits>

#include "kernels/cpu/device.h"

LONGREACH_BEGIN_ISA

void CpuDevice::rms_norm(ConstMatrix in, const float* gain, float epsilon, Matrix out) {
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
      store_some(to + c, load_some(from + c, cols - c) * scale * load_some(gain + c, cols - c), cols - c);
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

void CpuDevice::softmax(std::span<float> row) const {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const std::int64_t cols = std::ssize(row);
  const auto logits = [&](std::int64_t c) {
    return keep_first(load_some(&row[c], cols - c), cols - c, kLowest);
  };
  Floats peaks = splat(kLowest);
  for (std::int64_t c = 0; c < cols; c += kLanes) peaks = max(peaks, logits(c));
  const float peak = max_of(peaks);
  Floats totals{};
  for (std::int64_t c = 0; c < cols; c += kLanes) {
    const Floats weights = exp(logits(c) - peak);
    store_some(&row[c], weights, cols - c);
    totals += weights;
  }
  const float scale = 1 / sum_of(totals);
  for (float& x : row) x *= scale;
}

LONGREACH_END_ISA
