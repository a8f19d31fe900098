#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "kernels/reference/device.h"

namespace longreach::kernels::reference {

void ReferenceDevice::route(ConstMatrix logits, const Routing& routing, MatrixView<RoutedExpert> chosen) {
  for_each_row(logits, [&](std::int64_t r) {
    const float* logit = logits.row(r);
    // A NaN comes first, and so reaches the result.
    const auto rank = [&](std::int32_t expert) {
      return std::pair(std::isnan(logit[expert]) ? -INFINITY : -logit[expert], expert);
    };
    std::array<std::int32_t, kMaxExperts> storage;
    const std::span all = std::span(storage).first(logits.cols);
    const std::span best = all.first(chosen.cols);
    std::iota(all.begin(), all.end(), 0);
    std::ranges::partial_sort(all, best.end(), {}, rank);
    const float peak = logit[best.front()];
    std::ranges::sort(best);
    float total = 0;
    for (const std::int32_t expert : routing.among_chosen ? best : all)
      total += std::exp(logit[expert] - peak);
    std::ranges::transform(best, chosen.row(r), [&](std::int32_t expert) {
      const float scale = routing.scales != nullptr ? routing.scales[expert] : 1;
      return RoutedExpert{expert, std::exp(logit[expert] - peak) / total * scale};
    });
  });
}

void ReferenceDevice::mix_experts(ConstMatrix in, const Experts& experts,
                                  MatrixView<const RoutedExpert> chosen, Matrix out) {
  std::vector<float> between(experts.up.first.outputs);
  std::vector<float> result(out.cols);
  for (std::int64_t r = 0; r < in.rows; ++r) {
    for (const auto& [expert, weight] : std::span(chosen.row(r), chosen.cols)) {
      const Product up{.in = in.slice_rows(r, 1),
                       .weights = experts.up.of(expert),
                       .out = {between.data(), 1, std::ssize(between)},
                       .bias = experts.up.bias_of(expert),
                       .gate = experts.gate};
      gated_mlp(up, experts.down.of(expert), {result.data(), 1, out.cols}, Write::kOverwrite);
      const float* bias = experts.down.bias_of(expert);
      for (std::int64_t c = 0; c < out.cols; ++c)
        out.row(r)[c] += weight * (result[c] + (bias != nullptr ? bias[c] : 0));
    }
  }
}

}  // namespace longreach::kernels::reference
