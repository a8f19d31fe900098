#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/attention/step.h"

// How a step selects its far blocks.
namespace longreach {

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
  queries.fold = chunk_.run(kernels::Run::kFar, own, nullptr).folding();
  kernels::Sampling sampling;
  if (log_near.data != nullptr) sampling = {spaced(log_near), own.seed};

  const kernels::Matrix scores{with_.space.scores.data, queries.heads.query_heads * queries.rows.rows,
                               chunk_.window_block};
  paged_ != nullptr ? paged_->score_blocks(queries, chunk_, own, scores)
                    : scan_fetched(layer, queries, scores);
  with_.device.select_blocks(
      scores.slice_cols(chunk_.sink_blocks, chunk_.window_block - chunk_.sink_blocks), sampling,
      {chunk_.selections + own.selection_offset, own.heads.kv_heads, chunk_.far_taken});
  sequence_.selections[layer].clear();
}

void AttentionStep::scan_fetched(std::int64_t layer, const kernels::Queries& queries,
                                 kernels::Matrix scores) {
  const std::int64_t in_page = with_.space.layers[layer].in_page;
  std::int64_t page = chunk_.first_far_page();
  const std::int64_t open_end = page + chunk_.far_pages();
  const std::int64_t end = std::max(page, std::min(open_end, std::ssize(sequence_.pages)));
  std::vector<const std::byte*> open;
  for (std::int64_t later = end; later < open_end; ++later)
    open.push_back(with_.open_pages.sketches_of(open_[later - std::ssize(sequence_.pages)], in_page));
  if (!open.empty()) with_.device.score_blocks(queries, {open, end}, scores);
  if (page == end) return;
  const auto fetch_run = [&](std::int64_t first) {
    return with_.tiers->fetch_sketches(
        in_page, std::span(sequence_.pages).subspan(first, std::min(with_.sketch_run, end - first)));
  };
  for (memory::Fetch next = fetch_run(page); page < end; page += with_.sketch_run) {
    memory::Fetch run = std::exchange(
        next, page + with_.sketch_run < end ? fetch_run(page + with_.sketch_run) : memory::Fetch());
    with_.device.score_blocks(queries, {run.wait(), page}, scores);
  }
}

void AttentionStep::select_exactly(std::int64_t layer, const kernels::Queries& queries,
                                   const kernels::PartialAttention& state) {
  const Runs all_far{kernels::BlockRun::between(chunk_.sink_blocks, chunk_.window_block, chunk_.fold)};
  with_.device.reset(state, nullptr);
  attend_runs(layer, queries, all_far, state);

  std::vector<std::vector<float>> scores(queries.heads.kv_heads);
  stream(layer, queries, all_far, [&](const kernels::Queries& placed, kernels::BlockLists lists) {
    const std::vector<float> measured = measure_scores(placed, lists, state);
    for (std::size_t i = 0; i < measured.size(); ++i) scores[i / lists.cols].push_back(measured[i]);
  });

  // No step that selects exactly leaves its blocks to the device, so only the host needs this.
  std::vector<kernels::SelectedBlock>& selection = sequence_.selections[layer];
  selection.clear();
  std::vector<std::int32_t> order(all_far.front().count);
  for (const std::vector<float>& own : scores) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int32_t block) { return own[block]; });
    const auto taken = std::span(order).first(chunk_.far_taken);
    std::ranges::sort(taken);
    for (const std::int32_t column : taken) selection.push_back({column});
  }
}

const kernels::SelectedBlock* AttentionStep::selection(std::int64_t layer) {
  const kernels::PagedLayer& own = with_.space.layers[layer];
  const kernels::SelectedBlock* on_device = chunk_.selections + own.selection_offset;
  if (paged_ != nullptr) return on_device;
  std::vector<kernels::SelectedBlock>& copy = sequence_.selections[layer];
  if (copy.empty()) {
    copy.resize(own.heads.kv_heads * chunk_.far_taken);
    copy_now(with_.device, copy.data(), on_device, copy.size() * sizeof(kernels::SelectedBlock));
  }
  return copy.data();
}

}  // namespace longreach
