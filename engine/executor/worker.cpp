#include "engine/executor/worker.h"

#include <algorithm>
#include <stdexcept>

#include "engine/executor/kept_weights.h"
#include "memory/prefault.h"
#include "storage/read_queue.h"

namespace longreach::executor {
namespace {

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

// Sequences that take turns would otherwise release each other in every pass.
constexpr std::int64_t kIdlePasses = 16;

// A page is checked while the next pass runs, so it is the last that may have proved wrong.
void require_finite_pages(const Sequence& sequence) {
  if (!sequence.pages.empty() && sequence.pages.back() && sequence.pages.back().not_finite())
    throw_not_finite((std::ssize(sequence.pages) - 1) * kPageTokens);
}

}  // namespace

Worker::Worker(const models::DecoderConfig& config, const Plan& plan, const models::ParallelDevice& parallel,
               const kernels::Buffer& weights, std::int64_t lane, storage::Folder& folder,
               const storage::Warn& warn)
    : config_(config),
      plan_(plan),
      own_(plan.ranks[parallel.rank]),
      parallel_(parallel),
      device_(parallel.device),
      lane_(lane),
      folder_(folder),
      placed_(config, plan, own_, device_, weights.data(), {device_, own_.workspace_bytes}),
      decoder_(config, placed_.weights, placed_.activations, parallel),
      with_{placed_.attention, placed_.open_pages, device_, nullptr, sketch_run(own_.tiers)} {
  device_.reserve(placed_.limits());
  if (const auto& tower = placed_.tower)
    tower_.emplace(tower->shape, tower->weights, tower->workspace, parallel);
  placed_.attention.prepare(device_);
  if (!own_.holds_kv()) return;
  with_.tiers = &tiers_.emplace(device_, own_.layout, own_.tiers, folder, warn);
  placed_.open_pages.prepare(device_);
  if (device_.paged() != nullptr)
    residency_.emplace(device_, *tiers_, own_.layout, own_.tiers.device.resident_pages);
}

WorkerInfo Worker::load(const models::TensorFiles& tensors, KeptWeights* kept,
                        const std::function<void(const models::Loaded&)>& report) {
  std::vector<const models::TensorList*> lists{&placed_.weights.tensors};
  if (const auto& tower = placed_.tower) lists.push_back(&tower->weights.tensors);
  const auto info = [&](const storage::Digest& weights) {
    return WorkerInfo{.device = device_.name(), .arithmetic = device_.arithmetic(), .weights = weights};
  };
  if (kept != nullptr) {
    if (const auto digest = kept->restore(lists, tensors, device_, report)) return info(*digest);
  }

  // The loader fills one huge page at a time, so all of its threads would wait for each.
  std::jthread prefaulter;
  const std::span weights_memory(placed_.weights_arena.start(), placed_.weights_arena.used());
  if (device_.shares_host_memory()) prefaulter = memory::prefault({weights_memory});
  storage::Hasher weights;
  const auto hash = [&](const models::Loaded& loaded) {
    weights.add(loaded.type).add_bytes(loaded.bytes);
    report(loaded);
  };
  for (const models::TensorList* list : lists) models::load_tensors(*list, tensors, device_, hash);
  return info(weights.digest());
}

Report Worker::execute(const Begin& command) {
  Sequence sequence(device_, placed_.attention);
  if (command.original) {
    const Sequence& original = sequences_.at(*command.original);
    sequence.pages = original.pages;
    sequence.selections = original.selections;
    sequence.resident = original.resident;
    sequence.focus = original.focus;
    copy_now(device_, sequence.arena.start(), original.arena.start(), original.arena.used());
    sequence.chain = original.chain;
  }
  sequences_.emplace(command.id, std::move(sequence));
  return {};
}

Report Worker::execute(const End& command) {
  sequences_.erase(command.id);
  if (tiers_) tiers_->finish_writes();
  return {};
}

Sequence& Worker::cut(SequenceId id, std::int64_t pages) {
  Sequence& sequence = sequences_.at(id);
  sequence.cut(pages);
  return sequence;
}

std::int64_t Worker::chain_index(const Sequence& sequence, std::int64_t page) const {
  return page * sequence.chain->lanes() + lane_;
}

void Worker::hand_over(const Sequence& sequence, const std::shared_ptr<storage::Chain>& chain) {
  if (!tiers_) return;
  for (const memory::Page& page : sequence.pages) tiers_->hand_over(page, chain);
}

Report Worker::execute(const Rewind& command) {
  execute(Drain());
  Sequence& sequence = cut(command.id, command.pages);
  hand_over(sequence, nullptr);
  sequence.chain.reset();
  return {};
}

Report Worker::execute(const Grow& command) {
  execute(Drain());
  cut(command.id, command.pages);
  return {};
}

StoredPages Worker::found(SequenceId id, std::int64_t first, std::int64_t end) const {
  const Sequence& sequence = sequences_.at(id);
  StoredPages stored{sequence.chain->id(), sequence.chain->known()};
  for (std::int64_t page = first; page < end; ++page) {
    stored.found.push_back(!tiers_ || sequence.chain->found(chain_index(sequence, page)));
    stored.states.push_back(own_.state_bytes == 0 || sequence.chain->latest_state(page + 1) == page + 1);
  }
  return stored;
}

Report Worker::execute(const Adopt& command) {
  const Sequence& sequence = cut(command.id, command.pages);
  hand_over(sequence, sequence.chain);
  return {};
}

Report Worker::execute(const Reuse& command) {
  Sequence& sequence = cut(command.id, command.page);
  if (!tiers_) return {};
  tiers_->finish_writes();
  require_finite_pages(sequence);
  sequence.pages.push_back(tiers_->open(sequence.chain, chain_index(sequence, command.page)));
  return {};
}

Report Worker::execute(const Forward& command) {
  Report report;
  AttentionProbe probe{.weights = command.score_weights, .groups = &command.score_groups};
  if (!command.score_weights.empty()) {
    report.values.resize(command.score_groups.count *
                         kernels::ceil_div(command.chunks.front().position + std::ssize(command.tokens),
                                           kernels::kBlockTokens));
    probe.blocks = report.values;
  } else if (command.measures_mass) {
    std::int64_t width = 0;
    for (const models::LayerConfig& layer : config_.layers)
      width = std::max(width, 2 * layer.attention.heads.kv_heads);
    report.values.resize(config_.layers.size() * width);
    probe.mass = {report.values.data(), std::ssize(config_.layers), width};
  }
  for (const Forward::Chunk& chunk :
       std::span(command.chunks).first(command.opens_pages ? 1 : command.chunks.size()))
    cut(chunk.id, chunk.pages).size = chunk.position;
  if (residency_) promote(command);
  std::vector<AttentionStep> steps;
  for (std::int64_t first = 0; const Forward::Chunk& chunk : command.chunks) {
    const models::Slice rows{std::exchange(first, first + chunk.count), chunk.count};
    const std::span<const OpenPage> open =
        placed_.open_pages.first(command.opens_pages ? first / kPageTokens : 0);
    if (!placed_.attention.layers.empty())
      steps.emplace_back(with_, sequences_.at(chunk.id), rows, chunk.reach, chunk.focus,
                         chunk.reuse_selection, probe, open);
  }
  const bool alone = own_.shard.split.whole();
  BatchAttention attention(with_, steps, plan_.settings.trained_length, command.until, alone);
  const models::RecurrentChunks recurring = recurrent_chunks(command);
  const Matrix rows = decoder_.embed(command.tokens);
  if (!command.picture_rows.empty()) show_pictures(command, rows);
  const auto run_layers = [&] { decoder_.forward(rows, attention, recurring, command.until); };
  const std::optional<std::vector<std::int64_t>> shape = attention.shape();
  shape&& alone ? graphs_.run(device_, *shape, run_layers) : run_layers();
  if (command.opens_pages) check_finite(placed_.open_pages.first(std::ssize(command.chunks)));
  rows_ = rows;
  report.failure = attention.failure();

  if (tiers_) tiers_->finish_writes();
  try {
    for (const Forward::Chunk& chunk : command.chunks) require_finite_pages(sequences_.at(chunk.id));
  } catch (const std::runtime_error&) {
    report.failure = std::current_exception();
  }
  return report;
}

void Worker::promote(const Forward& command) {
  ++passes_;
  for (const Forward::Chunk& chunk : command.chunks) sequences_.at(chunk.id).last_pass = passes_;
  const auto release_idle = [&] {
    for (auto& [id, sequence] : sequences_) {
      if (passes_ - sequence.last_pass > kIdlePasses) sequence.resident.clear();
    }
  };
  for (const Forward::Chunk& chunk : command.chunks)
    residency_->promote(sequences_.at(chunk.id), release_idle);
}

void Worker::show_pictures(const Forward& command, Matrix rows) {
  const std::size_t size = rows.cols * sizeof(float);
  const auto* from = reinterpret_cast<const std::byte*>(command.picture_rows.data());
  std::vector<kernels::Copy> copies;
  for (std::int64_t row = 0; row < rows.rows; ++row) {
    if (command.tokens[row] < 0)
      copies.push_back({reinterpret_cast<std::byte*>(rows.row(row)), from + copies.size() * size, size});
  }
  copy_now(device_, copies);
}

Report Worker::execute(const Score& command) {
  logits_ = decoder_.logits(rows_.slice_rows(command.rows.first, command.rows.count));
  if (tiers_) tiers_->pin_memory();  // Between passes, no rank's sum is waiting.
  if (!command.likeliest) return {};
  device_.find_likeliest(logits_, placed_.likeliest);
  std::vector<kernels::BestOfGroup> groups(logits_.rows * kernels::kLogitGroups);
  copy_now(device_, groups.data(), placed_.likeliest.data, groups.size() * sizeof(kernels::BestOfGroup));
  Report report;
  for (std::int64_t row = 0; row < logits_.rows; ++row) {
    report.likeliest.push_back(
        likeliest_of(std::span(groups).subspan(row * kernels::kLogitGroups, kernels::kLogitGroups),
                     placed_.weights.vocabulary.first));
  }
  return report;
}

Report Worker::execute(const Download& command) {
  return {.values = download(device_, logits_.slice_rows(command.row, 1))};
}

Report Worker::execute(const Encode& command) {
  std::vector<float> rows(config_.vision->tile_rows() * config_.hidden_size);
  tower_->encode(command.tile, rows);
  return parallel_.rank == 0 ? Report{.values = std::move(rows)} : Report();
}

Report Worker::execute(const Seal& command) {
  if (!tiers_) return {};
  Sequence& sequence = cut(command.id, command.page);
  memory::Page page =
      command.kept ? tiers_->open(sequence.chain, chain_index(sequence, command.page)) : memory::Page();
  // A page may have been computed only for the sake of another rank.
  const bool stored = page && sequence.chain->found(chain_index(sequence, command.page));
  if (!stored)
    page = write_page(
        command.open ? placed_.open_pages.first(*command.open + 1).back() : complete_tail(sequence),
        std::move(page));
  if (page.not_finite()) throw_not_finite(command.page * kPageTokens);
  sequence.pages.push_back(std::move(page));
  return {};
}

Report Worker::execute(const CopyTail& command) {
  const AttentionSpace& space = placed_.attention;
  if (space.layers.empty()) return {};
  kernels::Buffer& slot = recent_pages_[command.slot];
  if (slot.data() == nullptr) slot = device_.allocate(space.open_page_bytes());
  const SequenceMemory& memory = sequences_.at(command.id).memory;
  const kernels::PagedChunk chunk{.tail = memory.tail, .rolling = memory.rolling};
  std::vector<kernels::Copy> copies;
  // A slot is in the order of the tokens, so a few of them touch little of its memory.
  for (std::int64_t block = command.first / kernels::kBlockTokens;
       block * kernels::kBlockTokens < command.end; ++block) {
    std::byte* held = slot.data() + block * (slot.size() / kernels::kPageBlocks);
    for (const AttentionSpace::Layer& layer : space.layers) {
      if (layer.config->attention.kv_source) continue;
      const auto size = static_cast<std::size_t>(kernels::block_bytes(layer.heads.dim));
      for (std::int64_t head = 0; head < layer.heads.kv_heads; ++head, held += size) {
        std::byte* const own =
            chunk.own_page(layer, command.page) + (head * kernels::kPageBlocks + block) * size;
        copies.push_back(command.recalls ? kernels::Copy{own, held, size} : kernels::Copy{held, own, size});
      }
    }
  }
  copy_now(device_, copies);
  return {};
}

OpenPage Worker::complete_tail(const Sequence& sequence) {
  const OpenPage open = placed_.open_pages.over(sequence.memory.tail);
  for (const AttentionSpace::Layer& own : placed_.attention.layers) {
    if (own.in_page >= 0 && !own.config->attention.kv_source)
      placed_.open_pages.complete(device_, open, own.in_page, own.heads);
  }
  check_finite({&open, 1});
  return open;
}

// Pages of one pass are computed from each other, so they stand or fall together.
void Worker::check_finite(std::span<const OpenPage> pages) {
  device_.find_not_finite({reinterpret_cast<const kernels::Half*>(pages.front().tail),
                           pages.size() * own_.tail_layout.blocks_bytes() / sizeof(kernels::Half)},
                          placed_.not_finite);
}

memory::Page Worker::write_page(const OpenPage& open, memory::Page page) {
  if (!page) return tiers_->add(open.blocks, open.sketches, placed_.not_finite);
  tiers_->write(page, open.blocks, open.sketches, placed_.not_finite);
  return page;
}

Report Worker::execute(const Inspect& command) {
  const std::vector<memory::Page>& pages = sequences_.at(command.id).pages;
  const auto damaged =
      std::ranges::find_if(pages, [](const memory::Page& page) { return page && page.damaged(); });
  return damaged == pages.end() ? Report() : Report{.damaged = damaged - pages.begin()};
}

Report Worker::execute(const Mend& command) {
  if (!tiers_) return {};
  for (auto& [id, sequence] : sequences_)
    sequence.resident.clear();  // No fetch may hold a page that is written.
  const memory::Page page = write_page(complete_tail(sequences_.at(command.source)),
                                       sequences_.at(command.id).pages.at(command.page));
  tiers_->finish_writes();
  if (page.not_finite()) throw_not_finite(command.page * kPageTokens);
  return {};
}

Report Worker::execute(const Save& command) {
  if (tiers_) tiers_->flush();
  require_finite_pages(sequences_.at(command.id));
  return {};
}

Report Worker::execute(const Drain& /*command*/) {
  if (tiers_) tiers_->settle();
  return {};
}

}  // namespace longreach::executor
