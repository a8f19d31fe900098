#include "engine/ranks/rank.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "memory/prefault.h"
#include "storage/read_queue.h"

namespace longreach::ranks {
namespace {

using kernels::ConstMatrix;
using kernels::kPageTokens;
using kernels::Matrix;

// Two runs fit in the read queue, so the disk brings all of the next while one is scanned.
constexpr std::int64_t kMaxSketchRun = storage::ReadQueue::kDepth / 2;

std::int64_t sketch_run(const memory::TierSizes& sizes) {
  // Sketches pass through each tier but one that nothing ever reaches.
  std::int64_t slots =
      sizes.device.hold_all && sizes.kept_bytes == 0 ? sizes.device.sketches : sizes.sketch_slots;
  if (sizes.device.sketches > 0) slots = std::min(slots, sizes.device.sketches);
  return std::clamp<std::int64_t>(slots / memory::kMinSketchSlots, 1, kMaxSketchRun);
}

// Gives each sequence its rows. Beside other ranks, it keeps the first failure and then attends to nothing.
class BatchAttention final : public models::AttentionBackend {
 public:
  explicit BatchAttention(bool alone) : alone_(alone) {}

  void store(std::int64_t layer, ConstMatrix keys, ConstMatrix values) override {
    for_each(keys.rows, [&](AttentionStep& step, std::int64_t first, std::int64_t count) {
      step.store(layer, keys.slice_rows(first, count), values.slice_rows(first, count));
    });
  }

  void attend(std::int64_t layer, ConstMatrix queries, Matrix out) override {
    for_each(queries.rows, [&](AttentionStep& step, std::int64_t first, std::int64_t count) {
      step.attend(layer, queries.slice_rows(first, count), out.slice_rows(first, count));
    });
  }

  std::vector<AttentionStep> steps;
  std::exception_ptr failure;

 private:
  template <class Work>
  void for_each(std::int64_t rows, const Work& work) try {
    const std::int64_t each = rows / std::ssize(steps);
    for (std::int64_t i = 0; i < std::ssize(steps) && !failure; ++i) work(steps[i], i * each, each);
  } catch (const kernels::DeviceError&) {
    throw;
  } catch (const std::exception&) {
    if (alone_) throw;
    failure = std::current_exception();
  }

  bool alone_;
};

}  // namespace

void throw_not_finite(std::int64_t position) {
  throw std::runtime_error(
      fmt::format("The model computed a value that is not finite, near token {}.\n"
                  "Its weights may be damaged: fetch the checkpoint again.",
                  position));
}

Rank::Rank(const models::DecoderConfig& config, const Plan& plan, const models::ParallelDevice& worker,
           std::int64_t lane, storage::Folder& folder, const storage::Warn& warn)
    : config_(config),
      plan_(plan),
      own_(plan.ranks[worker.rank]),
      worker_(worker),
      device_(worker.device),
      lane_(lane),
      placed_(config, plan, own_, device_, {device_, own_.device_bytes}),
      decoder_(config, placed_.weights, placed_.activations, worker) {
  device_.reserve(placed_.limits());
  if (const auto& tower = placed_.tower)
    tower_.emplace(tower->shape, tower->weights, tower->workspace, worker);
  if (!own_.holds_kv()) return;
  tiers_.emplace(device_, own_.layout, own_.tiers, folder, warn);
  placed_.attention.prepare(device_);
  means_.emplace(own_.tail_layout, plan.kv_type, placed_.attention, device_, *tiers_, sketch_run(own_.tiers));
}

Member Rank::load(const models::TensorFiles& tensors,
                  const std::function<void(const models::Loaded&)>& report) {
  // The loader fills one huge page at a time, so all of its threads would wait for each.
  std::jthread prefaulter;
  if (device_.shares_host_memory()) prefaulter = memory::prefault({placed_.weights_memory()});
  storage::Hasher weights;
  const auto hash = [&](const models::Loaded& loaded) {
    weights.add(loaded.type).add_bytes(loaded.bytes);
    report(loaded);
  };
  models::load_tensors(placed_.weights.tensors, tensors, device_, hash);
  if (const auto& tower = placed_.tower) models::load_tensors(tower->weights.tensors, tensors, device_, hash);
  return {.device = device_.name(), .arithmetic = device_.arithmetic(), .weights = weights.digest()};
}

Report Rank::obey(const Begin& order) {
  Sequence sequence{.tail = device_.allocate(own_.tail_layout.blocks_bytes())};
  sequence.selections.resize(own_.layout.layers.size());
  if (order.original && tiers_) {
    const Sequence& original = sequences_.at(*order.original);
    sequence.pages = original.pages;
    sequence.selections = original.selections;
    copy_now(device_, sequence.tail.data(), original.tail.data(), original.tail.size());
  }
  if (order.original) sequence.chain = chain(*order.original);
  sequences_.emplace(order.id, std::move(sequence));
  return {};
}

Report Rank::obey(const End& order) {
  sequences_.erase(order.id);
  return {};
}

Sequence& Rank::cut(SequenceId id, std::int64_t pages) {
  Sequence& sequence = sequences_.at(id);
  sequence.pages.resize(pages);
  return sequence;
}

std::int64_t Rank::chain_index(const Sequence& sequence, std::int64_t page) const {
  return page * sequence.chain->lanes() + lane_;
}

void Rank::hand_over(const Sequence& sequence, const std::shared_ptr<storage::Chain>& chain) {
  if (!tiers_) return;
  for (const memory::Page& page : sequence.pages) tiers_->hand_over(page, chain);
}

Report Rank::obey(const Rewind& order) {
  obey(Drain());
  Sequence& sequence = cut(order.id, order.pages);
  hand_over(sequence, nullptr);
  sequence.chain.reset();
  return {};
}

Report Rank::obey(const Grow& order) {
  obey(Drain());
  cut(order.id, order.pages);
  return {};
}

std::vector<bool> Rank::found(SequenceId id, std::int64_t first, std::int64_t end) const {
  const Sequence& sequence = sequences_.at(id);
  std::vector<bool> found(end - first);
  for (std::int64_t page = first; page < end; ++page)
    found[page - first] = !tiers_ || sequence.chain->found(chain_index(sequence, page));
  return found;
}

Report Rank::obey(const Adopt& order) {
  const Sequence& sequence = cut(order.id, order.pages);
  hand_over(sequence, sequence.chain);
  return {};
}

Report Rank::obey(const Reuse& order) {
  Sequence& sequence = cut(order.id, order.page);
  if (tiers_) sequence.pages.push_back(tiers_->open(sequence.chain, chain_index(sequence, order.page)));
  return {};
}

Report Rank::obey(const Forward& order) {
  Report report;
  if (!order.heat_weights.empty())
    report.values.resize(
        kernels::ceil_div(order.chunks.front().position + std::ssize(order.tokens), kernels::kBlockTokens));
  BatchAttention attention(own_.shard.split.whole());
  for (const auto& [id, position, reach, reuse_selection, focus] : order.chunks) {
    Sequence& sequence = cut(id, position / kPageTokens);
    sequence.size = position;
    sequence.focus = focus;
    if (means_)
      attention.steps.emplace_back(*means_, sequence, reach, reuse_selection,
                                   HeatProbe{order.heat_weights, report.values});
  }
  const Matrix rows = decoder_.embed(order.tokens);
  if (!order.picture_rows.empty()) show_pictures(order, rows);
  decoder_.forward(rows, attention, order.until);
  rows_ = rows;
  report.failure = attention.failure;
  return report;
}

void Rank::show_pictures(const Forward& order, Matrix rows) {
  const std::size_t size = rows.cols * sizeof(float);
  const auto* from = reinterpret_cast<const std::byte*>(order.picture_rows.data());
  std::vector<kernels::Copy> copies;
  for (std::int64_t row = 0; row < rows.rows; ++row) {
    if (order.tokens[row] < 0)
      copies.push_back({reinterpret_cast<std::byte*>(rows.row(row)), from + copies.size() * size, size});
  }
  copy_now(device_, copies);
}

Report Rank::obey(const Score& order) {
  logits_ = decoder_.logits(rows_.slice_rows(order.rows.first, order.rows.count));
  return {};
}

Report Rank::obey(const Project& order) {
  logits_ = decoder_.project(order.direction);
  return {};
}

Report Rank::obey(const Download& order) { return {.values = download(logits_.slice_rows(order.row, 1))}; }

Report Rank::obey(const Embed& order) {
  const Matrix rows = decoder_.embed(order.tokens);
  return worker_.rank == 0 ? Report{.values = download(rows)} : Report();
}

Report Rank::obey(const Encode& order) {
  std::vector<float> rows(config_.vision->tile_rows() * config_.hidden_size);
  tower_->encode(order.tile, rows);
  return worker_.rank == 0 ? Report{.values = std::move(rows)} : Report();
}

std::vector<float> Rank::download(ConstMatrix rows) {
  std::vector<float> values(rows.rows * rows.cols);
  if (values.empty()) return values;
  std::vector<kernels::Copy> copies(rows.rows);
  for (std::int64_t row = 0; row < rows.rows; ++row) {
    copies[row] = {reinterpret_cast<std::byte*>(&values[row * rows.cols]),
                   reinterpret_cast<const std::byte*>(rows.row(row)), rows.cols * sizeof(float)};
  }
  copy_now(device_, copies);
  return values;
}

Report Rank::obey(const Seal& order) {
  if (!tiers_) return {};
  Sequence& sequence = cut(order.id, order.page);
  memory::Page page =
      order.kept ? tiers_->open(sequence.chain, chain_index(sequence, order.page)) : memory::Page();
  // A page may have been computed only for the sake of another rank.
  const bool stored = page && sequence.chain->found(chain_index(sequence, order.page));
  sequence.pages.push_back(stored ? std::move(page) : write_page(sequence, order.page, std::move(page)));
  return {};
}

memory::Page Rank::write_page(const Sequence& sequence, std::int64_t index, memory::Page page) {
  const memory::PageLayout& layout = own_.tail_layout;
  const std::vector<AttentionSpace::Layer>& layers = placed_.attention.layers;
  const std::byte* blocks = sequence.tail.data();
  for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
    device_.sketch(blocks + layout.blocks_offset(layer), layers[layer].heads,
                   placed_.sketches + layout.sketches_offset(layer));
  }
  device_.find_not_finite({sequence.tail.as<kernels::Half>(), layout.blocks_bytes() / sizeof(kernels::Half)},
                          placed_.not_finite);
  std::int32_t found = 0;
  copy_now(device_, &found, placed_.not_finite, sizeof found);
  if (found != 0) throw_not_finite(index * kPageTokens);

  if (is_quantized(plan_.kv_type)) {
    for (std::int64_t layer = 0; layer < std::ssize(layers); ++layer) {
      device_.quantize_blocks(blocks + layout.blocks_offset(layer), layers[layer].heads, plan_.kv_type,
                              placed_.quantized_blocks + own_.layout.blocks_offset(layer));
    }
    blocks = placed_.quantized_blocks;
  }
  if (!page) return tiers_->add(blocks, placed_.sketches);
  tiers_->write(page, blocks, placed_.sketches);
  return page;
}

Report Rank::obey(const Inspect& order) {
  const std::vector<memory::Page>& pages = sequences_.at(order.id).pages;
  const auto damaged =
      std::ranges::find_if(pages, [](const memory::Page& page) { return page && page.damaged(); });
  return damaged == pages.end() ? Report() : Report{.damaged = damaged - pages.begin()};
}

Report Rank::obey(const Mend& order) {
  if (!tiers_) return {};
  write_page(sequences_.at(order.source), order.page, sequences_.at(order.id).pages.at(order.page));
  return {};
}

Report Rank::obey(const Save& /*order*/) {
  if (tiers_) tiers_->flush();
  return {};
}

Report Rank::obey(const Drain& /*order*/) {
  if (tiers_) tiers_->settle();
  return {};
}

}  // namespace longreach::ranks
