#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/attention/step.h"

// How a step selects its far blocks.
namespace longreach {
namespace {

// More than a layer has KV heads, so that every head has its own draws, however the ranks share them.
constexpr std::int64_t kSeedsPerLayer = 257;

}  // namespace

void AttentionStep::select(std::int64_t layer, kernels::Queries queries, kernels::ConstMatrix log_near) {
  // Evenly spaced queries, the last among them.
  const std::int64_t rows = queries.rows.rows;
  queries.step = kernels::ceil_div(rows, kSelectingQueries);
  const std::int64_t first = (rows - 1) % queries.step;
  queries.first_position += first;
  const auto spaced = [&](kernels::ConstMatrix all) {
    return kernels::ConstMatrix{all.row(first), kernels::ceil_div(rows, queries.step), all.cols,
                                all.stride * queries.step};
  };
  queries.rows = spaced(queries.rows);
  const AttentionSpace::Layer& own = with_.space.layers[layer];
  kernels::Sampling sampling;
  if (log_near.data != nullptr) sampling = {spaced(log_near), own.index * kSeedsPerLayer + own.first_kv_head};

  const kernels::Matrix scores{with_.space.scores.data, queries.heads.query_heads * queries.rows.rows,
                               reach_.window_block};
  const std::int64_t end = reach_.window_block / kernels::kPageBlocks;
  const auto fetch_run = [&](std::int64_t page) {
    return with_.tiers.fetch_sketches(
        layer, std::span(sequence_.pages).subspan(page, std::min(with_.sketch_run, end - page)));
  };
  std::int64_t page = reach_.sink_blocks / kernels::kPageBlocks;
  for (memory::Fetch next = fetch_run(page); page < end; page += with_.sketch_run) {
    memory::Fetch run = std::exchange(
        next, page + with_.sketch_run < end ? fetch_run(page + with_.sketch_run) : memory::Fetch());
    with_.device.score_blocks(queries, {run.wait(), page}, scores);
  }

  const kernels::MatrixView<kernels::SelectedBlock> chosen{with_.space.chosen, queries.heads.kv_heads,
                                                           reach_.far_taken};
  with_.device.select_blocks(scores.slice_cols(reach_.sink_blocks, reach_.far_blocks()), sampling, chosen);
  std::vector<kernels::SelectedBlock>& selection = sequence_.selections[layer];
  selection.resize(chosen.rows * chosen.cols);
  copy_now(with_.device, selection.data(), chosen.data, selection.size() * sizeof(kernels::SelectedBlock));
}

void AttentionStep::select_exactly(std::int64_t layer, const kernels::Queries& queries,
                                   const kernels::PartialAttention& state) {
  const std::int64_t count = reach_.far_blocks();
  const auto for_all_far = [&](const auto& visit) {
    for_each_batch(layer, reach_.sink_blocks, reach_.window_block, visit);
  };
  with_.device.reset(state);
  for_all_far([&](kernels::BlockLists lists) { with_.device.attend(queries, lists, state); });

  std::vector<std::vector<float>> scores(queries.heads.kv_heads);
  for_all_far([&](kernels::BlockLists lists) {
    const std::vector<float> measured = measure_scores(queries, lists, state);
    for (std::size_t i = 0; i < measured.size(); ++i) scores[i / lists.cols].push_back(measured[i]);
  });

  std::vector<kernels::SelectedBlock>& selection = sequence_.selections[layer];
  selection.clear();
  std::vector<std::int32_t> order(count);
  for (const std::vector<float>& own : scores) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int32_t block) { return own[block]; });
    const auto taken = std::span(order).first(reach_.far_taken);
    std::ranges::sort(taken);
    for (const std::int32_t column : taken) selection.push_back({column});
  }
}

}  // namespace longreach
