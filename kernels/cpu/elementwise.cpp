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

// What the logistic function of x divides by.
Floats logistic_divisor(Floats x) { return 1 + exp(min(-x, splat(60))); }

// Without a weight, each factor is 1.
void norm_values(const float* from, std::int64_t cols, const float* weight, float epsilon, float* to) {
  Floats squares{};
  for (std::int64_t c = 0; c < cols; c += kLanes) {
    const Floats x = load_some(from + c, cols - c);
    squares = fma(x, x, squares);
  }
  const float scale = 1 / std::sqrt(sum_of(squares) / static_cast<float>(cols) + epsilon);
  for (std::int64_t c = 0; c < cols; c += kLanes) {
    const Floats x = load_some(from + c, cols - c) * scale;
    store_some(to + c, weight != nullptr ? x * load_some(weight + c, cols - c) : x, cols - c);
  }
}

}  // namespace

void CpuDevice::rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) {
  for_each_row(in, [&](std::int64_t r) { norm_values(in.row(r), in.cols, weight, epsilon, out.row(r)); });
}

void CpuDevice::norm_heads(std::int64_t dim, const float* weight, float epsilon, Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    for (std::int64_t c = 0; c < rows.cols; c += dim)
      norm_values(rows.row(r) + c, dim, weight != nullptr ? weight + c : nullptr, epsilon, rows.row(r) + c);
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

[[gnu::flatten]] void gate_rows(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out) {
  const auto apply = [&](const auto& gated) {
    const std::int64_t cols = out.cols;
    const bool is_one = gates.cols == 1;
    for (std::int64_t r = 0; r < out.rows; ++r) {
      const float* own = gates.row(r);
      const float* ups = up.row(r);
      float* to = out.row(r);
      std::int64_t c = 0;
      // Without calls, this loop keeps its constants in registers.
      for (; c + kLanes <= cols; c += kLanes)
        store(to + c, gated(is_one ? splat(*own) : load(own + c), load(ups + c)));
      if (c == cols) continue;
      store_some(to + c,
                 gated(is_one ? splat(*own) : load_some(own + c, cols - c), load_some(ups + c, cols - c)),
                 cols - c);
    }
  };
  switch (gate.form) {
    case Gate::Form::kSilu:
      return apply([](Floats x, Floats y) { return x / logistic_divisor(x) * y; });
    case Gate::Form::kGelu:
      return apply([](Floats x, Floats y) { return x * tanh_share_below(x) * y; });
    case Gate::Form::kSigmoid:
      return apply([](Floats x, Floats y) { return y / logistic_divisor(x); });
    case Gate::Form::kLinear:
      return apply([](Floats x, Floats y) { return x * y; });
    case Gate::Form::kClamped:
      // The second operand of min and max keeps a NaN.
      return apply([gate](Floats x, Floats y) {
        x = min(splat(gate.limit), x);
        return x / logistic_divisor(x * gate.slope) *
               (max(splat(-gate.limit), min(splat(gate.limit), y)) + 1);
      });
  }
}

void CpuDevice::apply_gate(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out) {
  for_each_row(out, [&](std::int64_t r) {
    gate_rows(gate, gates.slice_rows(r, 1), up.slice_rows(r, 1), out.slice_rows(r, 1));
  });
}

void CpuDevice::soft_cap(float cap, Matrix rows) {
  for_each_row(rows, [&](std::int64_t r) {
    float* row = rows.row(r);
    for (std::int64_t c = 0, cols = rows.cols; c < cols; c += kLanes) {
      const Floats x = load_some(row + c, cols - c);
      store_some(row + c, cap * (2 / logistic_divisor(x * (2 / cap)) - 1) + 0 * x,
                 cols - c);  // The last keeps a NaN.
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
