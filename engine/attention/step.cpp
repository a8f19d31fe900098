#include "engine/attention/step.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <ranges>
#include <utility>
#include <vector>

namespace longreach {

using kernels::BlockLists;
using kernels::BlockRef;
using kernels::BlockRun;
using kernels::kPageBlocks;
using kernels::kPageTokens;
using kernels::PagedChunk;
using kernels::PartialAttention;
using kernels::Queries;
using kernels::Run;
using kernels::SelectedBlock;

namespace {

// Each hit has e times the weight of the next. With less, the second hit often wins over a better first.
constexpr float kFocusStep = 1;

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
  Blocks(const AttentionStep& step, std::int64_t layer, const BlockRun& run) : run_(run) {
    const AttentionSpace::Layer& own = step.with_.space.layers[layer];
    const kernels::PagedBlocks blocks(step.chunk_, own, run);
    const std::vector<memory::Page>& pages = step.sequence_.pages;
    type_ = blocks.type;
    std::vector<memory::BlockRequest> requests;
    requests.reserve(own.heads.kv_heads * run.count);
    refs_.reserve(own.heads.kv_heads * run.count);
    for (std::int32_t head = 0; head < own.heads.kv_heads; ++head) {
      for (std::int64_t entry = 0; entry < run.count; ++entry) {
        BlockRef& ref = refs_.emplace_back(run.in_tail ? blocks.at(head, entry) : run.at(head, entry));
        if (run.in_tail) continue;
        const std::int64_t page = ref.index / kPageBlocks;
        const auto block = static_cast<std::int32_t>(ref.index % kPageBlocks);
        if (page < std::ssize(pages)) {
          requests.push_back({&pages[page], head, block});
        } else {
          ref.data = kernels::block_of(
              step.with_.open_pages.blocks_of(step.open_[page - std::ssize(pages)], own.in_page), head,
              block * kernels::kBlockTokens, own.heads.dim, own.type);
        }
      }
    }
    if (!requests.empty()) fetch_ = step.with_.tiers->fetch_blocks(own.in_page, requests);
  }

  const BlockRun& run() const { return run_; }

  BlockLists wait() {
    auto address = fetch_.wait().begin();
    for (BlockRef& ref : refs_) {
      if (ref.data == nullptr) ref.data = *address++;
    }
    return {{refs_.data(), std::ssize(refs_) / run_.count, run_.count}, type_};
  }

 private:
  BlockRun run_;
  kernels::DType type_;
  std::vector<BlockRef> refs_;
  memory::Fetch fetch_;
};

AttentionStep::AttentionStep(const Dependencies& with, Sequence& sequence, models::Slice rows,
                             const Reach& reach, FocusHits focus, bool reuse_selection,
                             const AttentionProbe& probe, std::span<const OpenPage> open)
    : with_(with),
      sequence_(sequence),
      open_(open),
      selects_exactly_(reach.selects() && reach.selection == Selection::kExact),
      selects_by_row_(reach.selects_by_row),
      probe_(probe),
      paged_(sequence.is_resident() && !selects_exactly_ && !probe.is_on() ? with.device.paged() : nullptr),
      chunk_{.position = sequence.size + (open.empty() ? 0 : rows.first),
             .rows = rows.count,
             .first_row = rows.first,
             .sink_blocks = reach.sink_blocks,
             .window_block = reach.window_block,
             .far_taken = reach.far_taken,
             .fold = reach.fold.value_or(kernels::kNoFold),
             .samples = reach.samples(),
             .selects_anew = !reuse_selection,
             .focus_fold = reach.focus_fold.value_or(kernels::kNoFold),
             .pages = sequence.memory.pages,
             .tail = open.empty() ? sequence.memory.tail : open.back().tail,
             .rolling = sequence.memory.rolling,
             .selections = sequence.memory.selections} {
  if (reach.takes_focus()) set_focus(focus);
  if (paged_ != nullptr && !open.empty())
    paged_->upload(static_cast<void*>(sequence.memory.pages + chunk_.page()),
                   std::as_bytes(std::span(&open.back().table, 1)));
  if (reuse_selection) return;
  for (std::vector<SelectedBlock>& copy : sequence.selections) copy.clear();
}

void AttentionStep::set_focus(FocusHits hits) {
  std::vector<SelectedBlock> focus;
  for (std::size_t hit = 0; hit < hits.size(); ++hit) {
    for (const std::int64_t block : hits[hit])
      focus.push_back({static_cast<std::int32_t>(block), kFocusStep * static_cast<float>(hits.size() - hit)});
  }
  std::ranges::stable_sort(focus, {}, &SelectedBlock::column);
  if (focus != sequence_.focus) {
    sequence_.focus = std::move(focus);
    if (kernels::PagedAttention* device = with_.device.paged())
      device->upload(sequence_.memory.focus, std::as_bytes(std::span(sequence_.focus)));
  }
  chunk_.focus = paged_ != nullptr ? sequence_.memory.focus : sequence_.focus.data();
  chunk_.focus_blocks = std::ssize(sequence_.focus);
  chunk_.focus_in_tail = std::ranges::count_if(sequence_.focus, [&](const SelectedBlock& block) {
    return block.column / kPageBlocks == chunk_.page();
  });
  chunk_.far_taken -= chunk_.focus_blocks;
}

void AttentionStep::store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) {
  const AttentionSpace::Layer& own = with_.space.layers[layer];
  with_.device.store_kv(keys.slice_rows(chunk_.first_row, chunk_.rows),
                        values.slice_rows(chunk_.first_row, chunk_.rows), own.heads, own.rope,
                        chunk_.position % kPageTokens, chunk_.own_page(own, chunk_.page()));
  if (!open_.empty() && own.in_page >= 0)
    with_.open_pages.complete(with_.device, open_.back(), own.in_page, own.heads);
}

void AttentionStep::attend(std::int64_t layer, kernels::ConstMatrix rows, kernels::Matrix out) {
  const std::int64_t end = chunk_.position + chunk_.rows;
  const bool selects = chunk_.selects(with_.space.layers[layer]);
  for (PagedChunk part = chunk_; part.position < end;
       part.position += part.rows, part.first_row += part.rows) {
    if (selects && (selects_by_row_ || chunk_.samples))
      part.rows = selects_by_row_ ? 1 : run_length(part.position, end);
    attend_chunk(layer, part, rows.slice_rows(part.first_row, part.rows),
                 out.slice_rows(part.first_row, part.rows));
  }
}

void AttentionStep::attend_chunk(std::int64_t layer, const PagedChunk& chunk, kernels::ConstMatrix rows,
                                 kernels::Matrix out) {
  const AttentionSpace::Layer& own = with_.space.layers[layer];
  Queries queries{.rows = rows, .heads = own.heads, .rope = own.rope, .first_position = chunk.position};
  if (own.sliding_window > 0) queries.sliding_window = own.sliding_window;
  const auto part = [&](kernels::Matrix whole, std::int64_t cols) {
    return models::corner(whole, rows.rows, cols);
  };
  const PartialAttention state{part(with_.space.state.values, rows.cols),
                               part(with_.space.state.peak, own.heads.query_heads),
                               part(with_.space.state.total, own.heads.query_heads)};
  const bool selects = chunk.selects(own) && chunk.selects_anew;

  // The top blocks are read while the window is attended. A sample depends on that attention, and comes after
  // it.
  if (selects && !chunk.samples)
    selects_exactly_ ? select_exactly(layer, queries, state) : select(layer, queries, {});
  with_.device.reset(state, own.sink_logits);
  if (selects && chunk.samples) {
    attend_runs(layer, queries, runs_of(layer, chunk, Run::kFocus, Run::kOld), state);
    select(layer, queries, log_totals(state));
    attend_runs(layer, queries, runs_of(layer, chunk, Run::kFar, Run::kFar), state);
  } else {
    attend_runs(layer, queries, runs_of(layer, chunk, Run::kFocus, Run::kFar), state);
  }
  with_.device.normalize(state, out);

  if (probe_.mass.rows > 0) return add_mass(layer, chunk, queries, state);
  const auto is_scored = [&](std::int64_t head) { return probe_.group_of(own, head) >= 0; };
  if (probe_.blocks.empty() ||
      std::ranges::none_of(std::views::iota(std::int64_t{0}, own.heads.kv_heads), is_scored))
    return;
  stream(layer, queries, runs_of(layer, chunk, Run::kWindow, Run::kFar),
         [&](const Queries& placed, BlockLists lists) { add_scores(layer, placed, lists, state); });
}

AttentionStep::Runs AttentionStep::runs_of(std::int64_t layer, const PagedChunk& chunk, Run first, Run last) {
  const kernels::PagedLayer& own = with_.space.layers[layer];
  const SelectedBlock* selected = last == Run::kFar && chunk.selects(own) ? selection(layer) : nullptr;
  Runs runs;
  for (int kind = static_cast<int>(first); kind <= static_cast<int>(last); ++kind)
    runs.push_back(chunk.run(static_cast<Run>(kind), own, selected));
  return runs;
}

void AttentionStep::attend_runs(std::int64_t layer, const Queries& queries, const Runs& runs,
                                const PartialAttention& state) {
  if (paged_ == nullptr) {
    return stream(layer, queries, runs, [&](const Queries& placed, BlockLists lists) {
      with_.device.attend(placed, lists, state);
    });
  }
  // In the same batches, since cuBLAS's bits depend on them.
  for_each_batch(runs, [&](const BlockRun& batch) {
    Queries placed = queries;
    placed.fold = batch.folding();
    paged_->attend(placed, {chunk_, with_.space.layers[layer], batch}, state);
  });
}

void AttentionStep::for_each_batch(const Runs& runs,
                                   const std::function<void(const BlockRun&)>& visit) const {
  for (const BlockRun& run : runs) {
    const bool is_window = run.picks == nullptr && run.first >= chunk_.window_block;
    const std::int64_t most = is_window ? run.count : with_.space.batch_blocks;
    for (std::int64_t first = 0; first < run.count; first += most)
      visit(run.slice(first, std::min(most, run.count - first)));
  }
}

void AttentionStep::stream(std::int64_t layer, Queries queries, const Runs& runs, const Visit& visit) {
  std::deque<Blocks> fetched;
  const auto visit_all_but = [&](std::size_t last) {
    for (; fetched.size() > last; fetched.pop_front()) {
      queries.fold = fetched.front().run().folding();
      visit(queries, fetched.front().wait());
    }
  };
  for_each_batch(runs, [&](const BlockRun& batch) {
    fetched.emplace_back(*this, layer, batch);
    if (!batch.in_tail) visit_all_but(1);
  });
  visit_all_but(0);
}

kernels::ConstMatrix AttentionStep::log_totals(const PartialAttention& state) {
  const kernels::Matrix logs{with_.space.log_totals, state.peak.rows, state.peak.cols};
  with_.device.log_totals(state, logs);
  return logs;
}

}  // namespace longreach
