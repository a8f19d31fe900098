#include "engine/attention/step.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>
#include <vector>

namespace longreach {

using kernels::BlockLists;
using kernels::kBlockTokens;
using kernels::kPageBlocks;
using kernels::kPageTokens;
using kernels::PartialAttention;
using kernels::Queries;

namespace {

// The logarithm of each softmax's denominator, as [token][query head], on the host.
std::vector<float> log_totals(kernels::Device& device, const PartialAttention& state) {
  std::vector<float> logs = download(device, state.peak);
  std::ranges::transform(logs, download(device, state.total), logs.begin(),
                         [](float peak, float total) { return peak + std::log(total); });
  return logs;
}

}  // namespace

// Lists of blocks, pinned, and perhaps still on their way from the disk.
class AttentionStep::Blocks {
 public:
  // index_of(KV head, entry) is a block's index in the context. All heads list the same blocks of the tail.
  template <class IndexOf>
  Blocks(const AttentionStep& step, std::int64_t layer, std::int64_t entries, const IndexOf& index_of)
      : entries_(entries), type_(step.with_.kv_type) {
    if (entries == 0) return;
    const memory::LayerLayout& layout = step.with_.tail_layout.layers[layer];
    const std::vector<memory::Page>& pages = step.sequence_.pages;
    const std::byte* tail = step.sequence_.tail.data() + step.with_.tail_layout.blocks_offset(layer);
    std::vector<memory::BlockRequest> requests;
    requests.reserve(layout.kv_heads * entries);
    refs_.reserve(layout.kv_heads * entries);
    for (std::int32_t head = 0; head < layout.kv_heads; ++head) {
      for (std::int64_t entry = 0; entry < entries; ++entry) {
        const std::int64_t index = index_of(head, entry);
        const auto block = static_cast<std::int32_t>(index % kPageBlocks);
        const bool stored = index / kPageBlocks < std::ssize(pages);
        if (stored) requests.push_back({&pages[index / kPageBlocks], head, block});
        refs_.push_back({stored ? nullptr : tail + (head * kPageBlocks + block) * layout.block_bytes, index});
      }
    }
    stored_entries_ = std::ssize(requests) / layout.kv_heads;
    fetch_ = step.with_.tiers.fetch_blocks(layer, requests);
  }

  bool empty() const { return entries_ == 0; }

  // Waits for the blocks, and calls visit(lists): once, or for the full pages and the tail apart if their
  // types differ.
  template <class Visit>
  void visit(const Visit& visit) {
    auto address = fetch_.wait().begin();
    for (kernels::BlockRef& ref : refs_) {
      if (ref.data == nullptr) ref.data = *address++;
    }
    const kernels::MatrixView<const kernels::BlockRef> all{refs_.data(), std::ssize(refs_) / entries_,
                                                           entries_};
    const std::int64_t quantized = is_quantized(type_) ? stored_entries_ : 0;
    if (quantized > 0) visit(BlockLists{all.slice_cols(0, quantized), type_});
    if (quantized < entries_) visit(BlockLists{all.slice_cols(quantized, entries_ - quantized)});
  }

 private:
  std::int64_t entries_;
  std::int64_t stored_entries_ = 0;
  kernels::DType type_;
  std::vector<kernels::BlockRef> refs_;
  memory::Fetch fetch_;
};

AttentionStep::AttentionStep(const Dependencies& with, Sequence& sequence, const Reach& reach,
                             bool reuse_selection, const AttentionProbe& probe)
    : with_(with), sequence_(sequence), reach_(reach), reuse_selection_(reuse_selection), probe_(probe) {
  if (reach.takes_focus()) focus_ = sequence.focus;
  for (const std::vector<std::int64_t>& blocks : focus_) reach_.far_taken -= std::ssize(blocks);
}

void AttentionStep::store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) {
  with_.device.store_kv(keys, values, with_.space.layers[layer].heads, with_.space.layers[layer].rope,
                        sequence_.size % kPageTokens,
                        sequence_.tail.data() + with_.tail_layout.blocks_offset(layer));
}

void AttentionStep::attend(std::int64_t layer, kernels::ConstMatrix rows, kernels::Matrix out) {
  kernels::Device& device = with_.device;
  const Queries near{.rows = rows,
                     .heads = with_.space.layers[layer].heads,
                     .rope = with_.space.layers[layer].rope,
                     .first_position = sequence_.size,
                     .sliding_window = with_.space.layers[layer].sliding_window};
  Queries far = near;
  if (!near.sliding_window) far.fold = reach_.fold;
  const auto part = [&](kernels::Matrix whole, std::int64_t cols) {
    return whole.slice_rows(0, rows.rows).slice_cols(0, cols);
  };
  const PartialAttention state{part(with_.space.state.values, rows.cols),
                               part(with_.space.state.peak, near.heads.query_heads),
                               part(with_.space.state.total, near.heads.query_heads)};

  if (reach_.selects() && !reuse_selection_ && !near.sliding_window)
    reach_.selection == Selection::kExact ? select_exactly(layer, far, state) : select(layer, far);

  device.reset(state);
  if (!near.sliding_window) attend_focus(layer, far, state);
  Blocks window = fetch_window(layer, rows.rows);
  Blocks old = fetch_old(layer, 0);

  window.visit([&](BlockLists lists) { device.attend(near, lists, state); });
  stream_old(layer, std::move(old), [&](BlockLists lists) { device.attend(far, lists, state); });
  device.normalize(state, out);

  if (probe_.mass.rows > 0) return add_mass(layer, near, state);
  const auto is_scored = [&](std::int64_t head) {
    return probe_.group_of(with_.space.layers[layer], head) >= 0;
  };
  if (probe_.blocks.empty() ||
      std::ranges::none_of(std::views::iota(std::int64_t{0}, near.heads.kv_heads), is_scored))
    return;
  window.visit([&](BlockLists lists) { add_scores(layer, near, lists, state); });
  stream_old(layer, fetch_old(layer, 0), [&](BlockLists lists) { add_scores(layer, far, lists, state); });
}

void AttentionStep::select(std::int64_t layer, Queries queries) {
  // Evenly spaced queries, the last among them.
  const std::int64_t rows = queries.rows.rows;
  queries.step = kernels::ceil_div(rows, kSelectingQueries);
  const std::int64_t first = (rows - 1) % queries.step;
  queries.first_position += first;
  queries.rows = {queries.rows.row(first), kernels::ceil_div(rows, queries.step), queries.rows.cols,
                  queries.rows.stride * queries.step};

  const kernels::Matrix scores{with_.space.scores.data, queries.heads.query_heads * queries.rows.rows,
                               reach_.window_block};
  const std::int64_t end = reach_.window_block / kPageBlocks;
  const auto fetch_run = [&](std::int64_t page) {
    return with_.tiers.fetch_sketches(
        layer, std::span(sequence_.pages).subspan(page, std::min(with_.sketch_run, end - page)));
  };
  std::int64_t page = reach_.sink_blocks / kPageBlocks;
  for (memory::Fetch next = fetch_run(page); page < end; page += with_.sketch_run) {
    memory::Fetch run = std::exchange(
        next, page + with_.sketch_run < end ? fetch_run(page + with_.sketch_run) : memory::Fetch());
    with_.device.score_blocks(queries, {run.wait(), page}, scores);
  }

  const kernels::MatrixView<std::int32_t> chosen{with_.space.chosen, queries.heads.kv_heads,
                                                 reach_.far_taken};
  with_.device.select_blocks(scores.slice_cols(reach_.sink_blocks, reach_.far_blocks()), chosen);
  std::vector<std::int32_t>& selection = sequence_.selections[layer];
  selection.resize(chosen.rows * chosen.cols);
  copy_now(with_.device, selection.data(), chosen.data, selection.size() * sizeof(std::int32_t));
}

void AttentionStep::select_exactly(std::int64_t layer, const Queries& queries,
                                   const PartialAttention& state) {
  const std::int64_t count = reach_.far_blocks();
  const auto for_each_far = [&](const auto& visit) {
    for_each_batch(layer, reach_.sink_blocks, reach_.window_block, visit);
  };
  with_.device.reset(state);
  for_each_far([&](BlockLists lists) { with_.device.attend(queries, lists, state); });

  std::vector<std::vector<float>> scores(queries.heads.kv_heads);
  for_each_far([&](BlockLists lists) {
    const std::vector<float> measured = measure_scores(queries, lists, state);
    for (std::size_t i = 0; i < measured.size(); ++i) scores[i / lists.cols].push_back(measured[i]);
  });

  std::vector<std::int32_t>& selection = sequence_.selections[layer];
  selection.clear();
  std::vector<std::int32_t> order(count);
  for (const std::vector<float>& own : scores) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::int32_t block) { return own[block]; });
    const auto taken = std::span(order).first(reach_.far_taken);
    std::ranges::sort(taken);
    selection.insert(selection.end(), taken.begin(), taken.end());
  }
}

void AttentionStep::attend_focus(std::int64_t layer, const Queries& queries, const PartialAttention& state) {
  for (const std::vector<std::int64_t>& hit : focus_) {
    Blocks blocks(*this, layer, std::ssize(hit),
                  [&](std::int64_t /*head*/, std::int64_t entry) { return hit[entry]; });
    blocks.visit([&](BlockLists lists) { with_.device.attend(queries, lists, state); });
    // To raise the peak is to raise every logit so far, so each hit gains a step on those after it.
    with_.device.add_bias(with_.space.focus_step, state.peak);
  }
}

std::optional<std::int64_t> AttentionStep::sliding_start(std::int64_t layer) const {
  const std::optional<std::int64_t>& window = with_.space.layers[layer].sliding_window;
  if (!window) return std::nullopt;
  return first_block_within(*window, sequence_.size / kPageTokens);
}

AttentionStep::Blocks AttentionStep::fetch_window(std::int64_t layer, std::int64_t rows) {
  const std::int64_t start = std::max(reach_.window_block, sliding_start(layer).value_or(0));
  const std::int64_t entries = kernels::ceil_div(sequence_.size + rows, kBlockTokens) - start;
  return {*this, layer, entries, [&](std::int64_t /*head*/, std::int64_t entry) { return start + entry; }};
}

AttentionStep::Blocks AttentionStep::fetch_old(std::int64_t layer, std::int64_t first) {
  const std::optional<std::int64_t> start = sliding_start(layer);
  const std::int64_t all = start ? reach_.window_block - *start : reach_.sink_blocks + reach_.far_taken;
  const std::int64_t entries = std::clamp<std::int64_t>(all - first, 0, with_.space.batch_blocks);
  return {*this, layer, entries, [&](std::int64_t head, std::int64_t entry) {
            if (start) return *start + first + entry;
            const std::int64_t far = first + entry - reach_.sink_blocks;
            if (far < 0 || !reach_.selects()) return first + entry;
            return reach_.sink_blocks + sequence_.selections[layer][head * reach_.far_taken + far];
          }};
}

void AttentionStep::stream_old(std::int64_t layer, Blocks first,
                               const std::function<void(BlockLists)>& visit) {
  Blocks next = std::move(first);
  for (std::int64_t entry = with_.space.batch_blocks; !next.empty(); entry += with_.space.batch_blocks) {
    Blocks batch = std::exchange(next, fetch_old(layer, entry));
    batch.visit(visit);
  }
}

void AttentionStep::for_each_batch(std::int64_t layer, std::int64_t first, std::int64_t end,
                                   const std::function<void(BlockLists)>& visit) {
  for (; first < end; first += with_.space.batch_blocks) {
    Blocks(*this, layer, std::min(with_.space.batch_blocks, end - first),
           [&](std::int64_t /*head*/, std::int64_t entry) { return first + entry; })
        .visit(visit);
  }
}

std::vector<float> AttentionStep::measure_scores(const Queries& queries, BlockLists blocks,
                                                 const PartialAttention& state) {
  with_.device.measure_heat(queries, blocks, state, {with_.space.block_scores, blocks.rows, blocks.cols});
  return download(with_.device, {with_.space.block_scores, 1, blocks.rows * blocks.cols});
}

void AttentionStep::add_scores(std::int64_t layer, const Queries& queries, BlockLists blocks,
                               const PartialAttention& state) {
  // Each run of rows with the same weight is measured at once.
  for (std::int64_t first = 0, end = 0; first < queries.rows.rows; first = end) {
    const float weight = probe_.weights[first];
    while (end < queries.rows.rows && probe_.weights[end] == weight) ++end;
    const auto rows = [&](auto matrix) { return matrix.slice_rows(first, end - first); };
    Queries run = queries;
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

void AttentionStep::add_mass(std::int64_t layer, const Queries& queries, const PartialAttention& state) {
  const auto attend_to = [&](BlockLists lists) { with_.device.attend(queries, lists, state); };
  const std::vector<float> attended = log_totals(with_.device, state);
  std::vector<float> near = attended;
  std::vector<float> all = attended;
  if (!queries.sliding_window) {
    with_.device.reset(state);
    fetch_window(layer, queries.rows.rows).visit(attend_to);
    for_each_batch(layer, 0, reach_.sink_blocks, attend_to);
    near = log_totals(with_.device, state);
    for_each_batch(layer, reach_.sink_blocks, reach_.window_block, attend_to);
    all = log_totals(with_.device, state);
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
