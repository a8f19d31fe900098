#include <algorithm>
#include <cmath>

#include "kernels/reference/device.h"

namespace longreach::kernels::reference {
namespace {

// A heap in `chosen` keeps the best so far, with the worst of them on top.
void choose_highest(std::span<const float> sums, std::span<std::int32_t> chosen) {
  const auto better = [&](std::int32_t a, std::int32_t b) {
    return sums[a] != sums[b] ? sums[a] > sums[b] : a < b;
  };
  std::int32_t column = 0;
  for (std::int32_t& entry : chosen) entry = column++;
  std::ranges::make_heap(chosen, better);
  for (; column < std::ssize(sums); ++column) {
    if (!better(column, chosen.front())) continue;
    std::ranges::pop_heap(chosen, better);
    chosen.back() = column;
    std::ranges::push_heap(chosen, better);
  }
  std::ranges::sort(chosen);
}

}  // namespace

void ReferenceDevice::softmax(std::span<float> row) const {
  const float peak = *std::ranges::max_element(row);
  double total = 0;
  for (float& x : row) total += x = std::exp(x - peak);
  for (float& x : row) x = static_cast<float>(x / total);
}

void ReferenceDevice::select_blocks(Matrix scores, MatrixView<std::int32_t> chosen) {
  const auto width = static_cast<std::size_t>(scores.cols);
  pool_.for_each(scores.rows, [&](std::int64_t row, int /*thread*/) { softmax({scores.row(row), width}); });
  const std::int64_t rows_per_head = scores.rows / chosen.rows;
  pool_.for_each(chosen.rows, [&](std::int64_t head, int /*thread*/) {
    float* sums = scores.row(head * rows_per_head);
    for (std::int64_t row = 1; row < rows_per_head; ++row) {
      std::transform(sums, sums + width, scores.row(head * rows_per_head + row), sums, std::plus());
    }
    choose_highest({sums, width}, {chosen.row(head), static_cast<std::size_t>(chosen.cols)});
  });
}

}  // namespace longreach::kernels::reference
