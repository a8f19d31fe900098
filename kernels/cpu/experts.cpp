#include <algorithm>
#include <numeric>
#include <vector>

#include "kernels/cpu/device.h"

// Pairs are sorted by expert and taken in waves, so an expert's weights are read once for all of its rows. A
// row meets its experts in rising order, however the waves fall.
LONGREACH_BEGIN_ISA
namespace {

// A product's last tile takes the room of a whole one, so a wave of single rows is cut short.
constexpr std::int64_t kWaveExperts = 32;
// Rows that lie a multiple of 4 KiB apart would share one set of the cache.
constexpr std::int64_t kRowSkew = 16;

}  // namespace

struct CpuDevice::ExpertPair {
  RoutedExpert routed;
  std::int32_t row;
};

std::int64_t CpuDevice::experts_scratch_bytes(const WorkLimits& limits) {
  if (limits.active_experts == 0) return 0;
  const std::int64_t rows =
      3 * kBandRows + kWaveExperts * kTileRows;  // Two buffers, and the products' tiles.
  return rows * round_up(limits.expert_width + kRowSkew, kGroupInputs) * sizeof(float) +
         std::max(limits.rows, limits.product_rows) * limits.active_experts * sizeof(ExpertPair);
}

void CpuDevice::mix_experts(ConstMatrix in, const Experts& experts, MatrixView<const RoutedExpert> chosen,
                            Matrix out) {
  std::vector<std::int32_t> places(experts.count + 1);
  for (std::int64_t r = 0; r < in.rows; ++r) {
    for (const RoutedExpert& routed : std::span(chosen.row(r), chosen.cols)) ++places[routed.expert + 1];
  }
  std::partial_sum(places.begin(), places.end(), places.begin());
  std::vector<ExpertPair> pairs(places.back());
  for (std::int32_t r = 0; r < in.rows; ++r) {
    for (const RoutedExpert& routed : std::span(chosen.row(r), chosen.cols))
      pairs[places[routed.expert]++] = {routed, r};
  }

  // Each place is now its expert's end. Only an expert with more rows than a wave is cut.
  for (std::int64_t first = 0, end = 0; first < std::ssize(pairs); first = end) {
    end = std::min<std::int64_t>(places[pairs[first].routed.expert], first + kBandRows);
    for (std::int64_t count = 1; count < kWaveExperts && end < std::ssize(pairs); ++count) {
      if (places[pairs[end].routed.expert] > first + kBandRows) break;
      end = places[pairs[end].routed.expert];
    }
    mix_wave(in, experts, std::span(pairs).subspan(first, end - first), out);
  }
}

void CpuDevice::mix_wave(ConstMatrix in, const Experts& experts, std::span<const ExpertPair> pairs,
                         Matrix out) {
  const std::int64_t count = std::ssize(pairs);
  const std::int64_t inner = experts.down.first.inputs;
  const std::int64_t outer_stride = std::max(in.cols, out.cols) + kRowSkew;
  float* const room = pairs_.get<float>(kBandRows * (outer_stride + 2 * inner + kRowSkew));
  const Matrix gathered{room, count, in.cols, outer_stride};
  const Matrix results{room, count, out.cols, outer_stride};
  const Matrix between{room + kBandRows * outer_stride, count, 2 * inner, 2 * inner + kRowSkew};
  const Matrix gates = between.slice_cols(0, inner);

  const auto multiply_each = [&](ConstMatrix from, const ExpertMatrix& matrix, Matrix to) {
    std::array<Product, kWaveExperts> products;
    std::size_t used = 0;
    for (std::int64_t first = 0, end = 0; first < count; first = end) {
      while (end < count && pairs[end].routed.expert == pairs[first].routed.expert) ++end;
      products[used++] = {from.slice_rows(first, end - first), matrix.of(pairs[first].routed.expert),
                          to.slice_rows(first, end - first), Write::kOverwrite,
                          matrix.bias_of(pairs[first].routed.expert)};
    }
    multiply_all(std::span(products).first(used));
    for (const Product& product : std::span(products).first(matrix.bias != nullptr ? used : 0))
      add_bias(product.bias, product.out);
  };
  for_each_row(gathered,
               [&](std::int64_t i) { std::copy_n(in.row(pairs[i].row), in.cols, gathered.row(i)); });
  multiply_each(gathered, experts.up, between);
  apply_gate(experts.gate, gates, between.slice_cols(inner, inner), gates);
  multiply_each(gates, experts.down, results);

  // Threads share the rows of `out`, since several pairs may have the same.
  pool_.for_ranges(out.rows, ceil_div(kGrain * out.rows, count * out.cols),
                   [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
                     for (std::int64_t i = 0; i < count; ++i) {
                       if (pairs[i].row < begin || pairs[i].row >= end) continue;
                       const Floats weight = splat(pairs[i].routed.weight);
                       const float* from = results.row(i);
                       float* to = out.row(pairs[i].row);
                       for (std::int64_t c = 0, cols = out.cols; c < cols; c += kLanes)
                         store_some(to + c,
                                    fma(weight, load_some(from + c, cols - c), load_some(to + c, cols - c)),
                                    cols - c);
                     }
                   });
}

LONGREACH_END_ISA
