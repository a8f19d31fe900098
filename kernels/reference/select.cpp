#include <algorithm>
#include <cmath>

#include "kernels/reference/device.h"

namespace longreach::kernels::reference {
namespace {

// Returns the highest priority that is left out, or 0. A heap in `chosen` keeps the best so far, with the
// worst of them on top.
float choose_highest(std::span<const float> priorities, std::span<SelectedBlock> chosen) {
  const auto better = [&](std::int32_t a, std::int32_t b) {
    return priorities[a] != priorities[b] ? priorities[a] > priorities[b] : a < b;
  };
  std::int32_t column = 0;
  for (SelectedBlock& entry : chosen) entry.column = column++;
  std::ranges::make_heap(chosen, better, &SelectedBlock::column);
  float bar = 0;
  for (; column < std::ssize(priorities); ++column) {
    std::int32_t loser = column;
    if (better(column, chosen.front().column)) {
      std::ranges::pop_heap(chosen, better, &SelectedBlock::column);
      std::swap(loser, chosen.back().column);
      std::ranges::push_heap(chosen, better, &SelectedBlock::column);
    }
    bar = std::max(bar, priorities[loser]);
  }
  std::ranges::sort(chosen, {}, &SelectedBlock::column);
  return bar;
}

}  // namespace

void ReferenceDevice::find_likeliest(ConstMatrix logits, MatrixView<BestOfGroup> best) {
  for_each_row(logits, [&](std::int64_t row) {
    std::fill_n(best.row(row), kLogitGroups, BestOfGroup());
    for (std::int32_t token = 0; token < logits.cols; ++token)
      best.row(row)[token % kLogitGroups].add(token, logits.row(row)[token]);
  });
}

void ReferenceDevice::softmax(std::span<float> row, float outside) const {
  const float peak = std::max(*std::ranges::max_element(row), outside);
  double total = std::exp(outside - peak);
  for (float& x : row) total += x = std::exp(x - peak);
  for (float& x : row) x = static_cast<float>(x / total);
}

void ReferenceDevice::select_blocks(Matrix scores, const Sampling& sampling,
                                    MatrixView<SelectedBlock> chosen) {
  const auto width = static_cast<std::size_t>(scores.cols);
  pool_.for_each(scores.rows, [&](std::int64_t row, int /*thread*/) {
    softmax({scores.row(row), width}, sampling.log_near_of(row));
  });
  const std::int64_t rows_per_head = scores.rows / chosen.rows;
  pool_.for_each(chosen.rows, [&](std::int64_t head, int /*thread*/) {
    float* sums = scores.row(head * rows_per_head);
    for (std::int64_t row = 1; row < rows_per_head; ++row) {
      std::transform(sums, sums + width, scores.row(head * rows_per_head + row), sums, std::plus());
    }
    for (std::int64_t column = 0; column < scores.cols; ++column) sums[column] /= sampling.draw(head, column);
    const std::span taken(chosen.row(head), chosen.cols);
    const float bar = choose_highest({sums, width}, taken);
    for (auto& [column, boost] : taken) boost = std::log(sampling.weight(head, column, sums[column], bar));
  });
}

}  // namespace longreach::kernels::reference
