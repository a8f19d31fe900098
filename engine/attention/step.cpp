#include "engine/attention/step.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>
#include <utility>
#include <vector>

namespace longreach {

using kernels::BlockLists;
using kernels::BlockRef;
using kernels::kBlockTokens;
using kernels::kPageBlocks;
using kernels::kPageTokens;
using kernels::PartialAttention;
using kernels::Queries;
using kernels::SelectedBlock;

namespace {

// How many rows share a sample, of those from `position` to the chunk's `end`. A chunk that leaves its page
// unfilled ends a prompt, whose last tokens shape the answer most, so its runs halve toward the end.
std::int64_t run_length(std::int64_t position, std::int64_t end) {
  constexpr std::uint64_t kHalvedRows = 64;
  const auto left = static_cast<std::uint64_t>(end - position);
  const bool whole = end % kPageTokens == 0 || left <= 2;
  return static_cast<std::int64_t>(whole ? left : left - std::min(std::bit_floor(left - 1), kHalvedRows));
}

}  // namespace

// Lists of blocks, pinned, and perhaps still on their way from the disk.
class AttentionStep::Blocks {
 public:
  // entry_of(KV head, entry) is a BlockRef without its address. All heads list the same blocks of the tail.
  template <class EntryOf>
  Blocks(const AttentionStep& step, std::int64_t layer, std::int64_t entries, const EntryOf& entry_of)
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
        BlockRef& ref = refs_.emplace_back(entry_of(head, entry));
        const auto block = static_cast<std::int32_t>(ref.index % kPageBlocks);
        if (ref.index / kPageBlocks < std::ssize(pages)) {
          requests.push_back({&pages[ref.index / kPageBlocks], head, block});
        } else {
          ref.data = tail + (head * kPageBlocks + block) * layout.block_bytes;
        }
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
    for (BlockRef& ref : refs_) {
      if (ref.data == nullptr) ref.data = *address++;
    }
    const kernels::MatrixView<const BlockRef> all{refs_.data(), std::ssize(refs_) / entries_, entries_};
    const std::int64_t quantized = is_quantized(type_) ? stored_entries_ : 0;
    if (quantized > 0) visit(BlockLists{all.slice_cols(0, quantized), type_});
    if (quantized < entries_) visit(BlockLists{all.slice_cols(quantized, entries_ - quantized)});
  }

 private:
  std::int64_t entries_;
  std::int64_t stored_entries_ = 0;
  kernels::DType type_;
  std::vector<BlockRef> refs_;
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
  const std::int64_t start = sequence_.size;
  for (std::int64_t first = 0, count = 0; first < rows.rows; first += count) {
    count = samples(layer) ? run_length(start + first, start + rows.rows) : rows.rows;
    attend_run(layer, start + first, rows.slice_rows(first, count), out.slice_rows(first, count));
  }
}

void AttentionStep::attend_run(std::int64_t layer, std::int64_t position, kernels::ConstMatrix rows,
                               kernels::Matrix out) {
  kernels::Device& device = with_.device;
  const Queries near{.rows = rows,
                     .heads = with_.space.layers[layer].heads,
                     .rope = with_.space.layers[layer].rope,
                     .first_position = position,
                     .sliding_window = with_.space.layers[layer].sliding_window};
  Queries far = near;
  if (!near.sliding_window) far.fold = reach_.fold;
  const auto part = [&](kernels::Matrix whole, std::int64_t cols) {
    return whole.slice_rows(0, rows.rows).slice_cols(0, cols);
  };
  const PartialAttention state{part(with_.space.state.values, rows.cols),
                               part(with_.space.state.peak, near.heads.query_heads),
                               part(with_.space.state.total, near.heads.query_heads)};

  if (reach_.selects() && !samples(layer) && !reuse_selection_ && !near.sliding_window)
    reach_.selection == Selection::kExact ? select_exactly(layer, far, state) : select(layer, far, {});

  device.reset(state);
  if (!near.sliding_window) attend_focus(layer, near, state);
  Blocks window = fetch_window(layer, position + rows.rows);
  if (samples(layer)) {
    attend_sampling(layer, near, window, state);
  } else {
    stream_old(
        layer, 0, [&](BlockLists lists) { device.attend(far, lists, state); },
        [&] { window.visit([&](BlockLists lists) { device.attend(near, lists, state); }); });
  }
  device.normalize(state, out);

  if (probe_.mass.rows > 0) return add_mass(layer, near, state);
  const auto is_scored = [&](std::int64_t head) {
    return probe_.group_of(with_.space.layers[layer], head) >= 0;
  };
  if (probe_.blocks.empty() ||
      std::ranges::none_of(std::views::iota(std::int64_t{0}, near.heads.kv_heads), is_scored))
    return;
  window.visit([&](BlockLists lists) { add_scores(layer, near, lists, state); });
  stream_old(layer, 0, [&](BlockLists lists) { add_scores(layer, far, lists, state); });
}

void AttentionStep::attend_sampling(std::int64_t layer, const Queries& queries, Blocks& window,
                                    const PartialAttention& state) {
  const auto attend_to = [&](BlockLists lists) { with_.device.attend(queries, lists, state); };
  window.visit(attend_to);
  for_each_batch(layer, 0, reach_.sink_blocks, attend_to);
  if (!reuse_selection_) select(layer, queries, log_totals(state));
  stream_old(layer, reach_.sink_blocks, attend_to);
}

kernels::ConstMatrix AttentionStep::log_totals(const PartialAttention& state) {
  const kernels::Matrix logs{with_.space.log_totals, state.peak.rows, state.peak.cols};
  with_.device.log_totals(state, logs);
  return logs;
}

void AttentionStep::attend_focus(std::int64_t layer, Queries queries, const PartialAttention& state) {
  queries.fold = reach_.focus_fold;
  for (const std::vector<std::int64_t>& hit : focus_) {
    Blocks blocks(*this, layer, std::ssize(hit),
                  [&](std::int64_t /*head*/, std::int64_t entry) { return BlockRef{.index = hit[entry]}; });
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

AttentionStep::Blocks AttentionStep::fetch_window(std::int64_t layer, std::int64_t end) {
  const std::int64_t start = std::max(reach_.window_block, sliding_start(layer).value_or(0));
  const std::int64_t entries = kernels::ceil_div(end, kBlockTokens) - start;
  return {*this, layer, entries,
          [&](std::int64_t /*head*/, std::int64_t entry) { return BlockRef{.index = start + entry}; }};
}

AttentionStep::Blocks AttentionStep::fetch_old(std::int64_t layer, std::int64_t first) {
  const std::optional<std::int64_t> start = sliding_start(layer);
  const std::int64_t all = start ? reach_.window_block - *start : reach_.sink_blocks + reach_.far_taken;
  const std::int64_t entries = std::clamp<std::int64_t>(all - first, 0, with_.space.batch_blocks);
  return {*this, layer, entries, [&](std::int64_t head, std::int64_t entry) {
            if (start) return BlockRef{.index = *start + first + entry};
            const std::int64_t far = first + entry - reach_.sink_blocks;
            if (far < 0 || !reach_.selects()) return BlockRef{.index = first + entry};
            const SelectedBlock& block = sequence_.selections[layer][head * reach_.far_taken + far];
            return BlockRef{.index = reach_.sink_blocks + block.column, .boost = std::log(block.weight)};
          }};
}

void AttentionStep::stream_old(std::int64_t layer, std::int64_t first,
                               const std::function<void(BlockLists)>& visit,
                               const std::function<void()>& meanwhile) {
  Blocks next = fetch_old(layer, first);
  if (meanwhile) meanwhile();
  while (!next.empty()) {
    first += with_.space.batch_blocks;
    Blocks batch = std::exchange(next, fetch_old(layer, first));
    batch.visit(visit);
  }
}

void AttentionStep::for_each_batch(std::int64_t layer, std::int64_t first, std::int64_t end,
                                   const std::function<void(BlockLists)>& visit) {
  for (; first < end; first += with_.space.batch_blocks) {
    Blocks(*this, layer, std::min(with_.space.batch_blocks, end - first),
           [&](std::int64_t /*head*/, std::int64_t entry) { return BlockRef{.index = first + entry}; })
        .visit(visit);
  }
}

}  // namespace longreach
