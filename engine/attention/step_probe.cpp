#include <cmath>

#include "engine/attention/step.h"

// What a step measures for an AttentionProbe.
namespace longreach {

std::vector<float> AttentionStep::measure_scores(const kernels::Queries& queries, kernels::BlockLists blocks,
                                                 const kernels::PartialAttention& state) {
  with_.device.measure_heat(queries, blocks, state, {with_.space.block_scores, blocks.rows, blocks.cols});
  return download(with_.device, {with_.space.block_scores, 1, blocks.rows * blocks.cols});
}

void AttentionStep::add_scores(std::int64_t layer, const kernels::Queries& queries,
                               kernels::BlockLists blocks, const kernels::PartialAttention& state) {
  const std::span<const float> weights = probe_.weights.subspan(queries.first_position - sequence_.size);
  // Each run of rows with the same weight is measured at once.
  for (std::int64_t first = 0, end = 0; first < queries.rows.rows; first = end) {
    const float weight = weights[first];
    while (end < queries.rows.rows && weights[end] == weight) ++end;
    const auto rows = [&](auto matrix) { return matrix.slice_rows(first, end - first); };
    kernels::Queries run = queries;
    run.rows = rows(queries.rows);
    run.first_position = queries.position(first);
    const std::vector<float> measured =
        measure_scores(run, blocks, {rows(state.values), rows(state.peak), rows(state.total)});
    for (std::int64_t head = 0; head < blocks.rows; ++head) {
      const std::int32_t group = probe_.group_of(with_.space.layers[layer], head);
      for (std::int64_t entry = 0; entry < blocks.cols && group >= 0; ++entry)
        probe_.blocks[blocks.row(head)[entry].index * probe_.groups->count + group] +=
            weight * measured[head * blocks.cols + entry];
    }
  }
}

void AttentionStep::add_mass(std::int64_t layer, const kernels::PagedChunk& chunk,
                             const kernels::Queries& queries, const kernels::PartialAttention& state) {
  const auto attend_unboosted = [&](const kernels::Queries& /*placed*/, kernels::BlockLists lists) {
    std::vector<kernels::BlockRef> refs;
    for (std::int64_t head = 0; head < lists.rows; ++head) {
      for (const kernels::BlockRef& ref : std::span(lists.row(head), lists.cols))
        refs.push_back({ref.data, ref.index});
    }
    with_.device.attend(queries, {{refs.data(), lists.rows, lists.cols}, lists.type}, state);
  };
  const auto measure = [&] { return download(with_.device, log_totals(state)); };
  const auto attend_to = [&](const Runs& runs) { stream(layer, queries, runs, attend_unboosted); };
  const auto attend_near = [&] {
    with_.device.reset(state, with_.space.layers[layer].sink_logits);
    attend_to(runs_of(layer, chunk, kernels::Run::kWindow, kernels::Run::kTail));
    attend_to({kernels::BlockRun::between(0, chunk.sink_blocks)});
  };
  std::vector<float> near = measure();
  std::vector<float> attended = near;
  std::vector<float> all = near;
  if (!queries.sliding_window) {
    attend_near();
    near = measure();
    with_.device.reset(state, with_.space.layers[layer].sink_logits);
    attend_to(runs_of(layer, chunk, kernels::Run::kWindow, kernels::Run::kFar));
    attended = measure();
    attend_near();
    attend_to({kernels::BlockRun::between(chunk.sink_blocks, chunk.window_block)});
    all = measure();
  }
  const AttentionSpace::Layer& own = with_.space.layers[layer];
  const std::int64_t group = own.heads.group();
  for (std::int64_t i = 0; i < std::ssize(all); ++i) {
    float* shares = probe_.mass.row(own.index) + 2 * (own.first_kv_head + i % own.heads.query_heads / group);
    shares[0] += std::exp(near[i] - all[i]) / static_cast<float>(group);
    shares[1] += std::exp(attended[i] - all[i]) / static_cast<float>(group);
  }
}

}  // namespace longreach
