#include "engine/context.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "engine/fingerprint.h"
#include "engine/forward.h"
#include "engine/repair.h"
#include "memory/error.h"
#include "storage/size_text.h"

namespace longreach {
namespace {

using kernels::ConstMatrix;
using kernels::kBlockTokens;
using kernels::kPageTokens;
using Until = models::Decoder::Until;

// Enough for a question with several parts. Each costs an operation in every layer.
constexpr std::size_t kFocusPlaces = 4;
// To each side of a place, so that a sentence lies within its two or three blocks.
constexpr std::int64_t kFocusMargin = 24;

}  // namespace

struct Context::State {
  State(Engine::Parts& parts, const AttentionSettings& attention)
      : engine(parts), settings(attention), sequence(empty_sequence(parts)) {}

  void require_room(std::int64_t count) const {
    if (sequence.size + count <= engine.plan.pages * kPageTokens) return;
    throw memory::CapacityError(
        fmt::format("A context of {} tokens is longer than the engine was planned for.\n"
                    "Make an engine for that length.",
                    sequence.size + count));
  }

  // The tokens of a chunk lie within one page, and share a selection unless that is exact.
  std::int64_t chunk_limit(Purpose purpose) const {
    const Reach reach = reach_of(settings, std::ssize(sequence.pages), purpose);
    if (reach.selects() && reach.selection == Selection::kExact) return 1;
    return kPageTokens - sequence.size % kPageTokens;
  }

  // Calls visit(chunk, is the last) on each chunk of `tokens`. Each must be appended.
  template <class Visit>
  void for_each_chunk(std::span<const Token> tokens, Purpose purpose, const Visit& visit) {
    const std::int64_t count = std::ssize(tokens);
    require_room(count);
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t size = std::min(count - done, chunk_limit(purpose));
      visit(tokens.subspan(done, size), done + size == count);
      done += size;
    }
  }

  // `chain` has a place for each whole page, or is null. Returns the number of tokens found there.
  std::int64_t ingest(std::span<const Token> tokens, const std::shared_ptr<storage::Chain>& chain,
                      const Observer& observer) {
    const std::int64_t total = std::ssize(tokens);
    std::int64_t reused = 0;
    for (std::int64_t page = 0; chain && page < chain->size(); ++page)
      reused += chain->found(page) ? kPageTokens : 0;
    std::int64_t done = reused;
    for_each_chunk(tokens, Purpose::kIngest, [&](std::span<const Token> chunk, bool /*last*/) {
      const std::int64_t index = std::ssize(sequence.pages);
      memory::Page page =
          chain && chunk.size() == kPageTokens ? engine.tiers.open(chain, index) : memory::Page();
      if (page && chain->found(index)) {
        add_page(std::move(page), chunk);
        sequence.size += kPageTokens;
        return;
      }
      observer.progress({Stage::kIngest, {}, std::exchange(done, done + std::ssize(chunk)), total});
      append({chunk, Purpose::kIngest, Until::kStored}, observer, std::move(page));
    });
    save(engine, sequence, observer);
    observer.progress({Stage::kIngest, {}, total, total});
    return reused;
  }

  ConstMatrix append_scratch(std::span<const Token> chunk, Until until, const Observer& observer,
                             const HeatProbe& heat = {}) {
    observer.progress({Stage::kAnswer, {}, sequence.size, 0});
    return append({chunk, Purpose::kScratch, until, false, heat}, observer);
  }

  // Returns the chunk's rows as the decoder left them. If it fills a page, that is written as `page`, or else
  // as a new one. The sequence is unchanged if it throws.
  ConstMatrix append(Chunk chunk, const Observer& observer, memory::Page page = {}) {
    const bool decoding = chunk.tokens.size() == 1 && chunk.until == Until::kOutput;
    const std::int64_t life = std::exchange(sequence.selection_life, 0);
    chunk.reuse_selection = decoding && life > 0;
    const ConstMatrix rows = forward_repairing(engine, settings, sequence, chunk, observer);

    if ((sequence.size + rows.rows) % kPageTokens == 0) {
      // The far blocks change with the page, so no selection outlives it.
      const bool ingested_whole = chunk.purpose == Purpose::kIngest && rows.rows == kPageTokens;
      add_page(seal_page(engine, sequence, std::move(page)),
               ingested_whole ? chunk.tokens : std::span<const Token>());
    } else if (decoding) {
      sequence.selection_life = (chunk.reuse_selection ? life : settings.selection_life) - 1;
    }
    sequence.size += rows.rows;
    return rows;
  }

  void add_page(memory::Page page, std::span<const Token> input) {
    sequence.inputs.push_back(
        input.empty() ? nullptr : std::make_shared<std::vector<Token>>(input.begin(), input.end()));
    sequence.pages.push_back(std::move(page));
  }

  std::span<const float> logits(ConstMatrix rows, std::int64_t row) {
    return download(engine, engine.decoder.logits(rows.slice_rows(row, 1)), sequence.size);
  }

  Engine::Parts& engine;
  AttentionSettings settings;
  Sequence sequence;
};

Context::Context(Engine& engine, std::optional<AttentionMode> mode)
    : state_(std::make_unique<State>(engine.parts(), engine.parts().plan.settings)) {
  if (mode) state_->settings.mode = *mode;
}

Context::Context(const Context& other)
    : state_(std::make_unique<State>(other.state_->engine, other.state_->settings)) {
  const Sequence& from = other.state_->sequence;
  Sequence& to = state_->sequence;
  to = {from.size,          from.pages,      from.inputs,         from.chain,
        std::move(to.tail), from.selections, from.selection_life, from.focus};
  copy_now(*state_->engine.device, to.tail.data(), from.tail.data(), from.tail.size());
}

Context::~Context() = default;

std::int64_t Context::size() const { return state_->sequence.size; }

void Context::ingest(std::span<const Token> tokens, const Observer& observer) {
  state_->ingest(tokens, nullptr, observer);
}

std::int64_t Context::keep(std::span<const Token> tokens, Input input, const Observer& observer) {
  if (size() != 0) throw std::invalid_argument("Context::keep needs an empty context.");
  Engine::Parts& engine = state_->engine;
  std::shared_ptr<storage::Chain>& chain = state_->sequence.chain;
  chain.reset();
  state_->require_room(std::ssize(tokens));
  if (engine.plan.tiers.kept_bytes > 0 && !tokens.empty()) {
    const storage::PageSource source{fingerprint(engine, state_->settings), tokens, kPageTokens,
                                     memory::page_disk_bytes(engine.plan.layout)};
    chain = std::make_shared<storage::Chain>(engine.folder, engine.plan.store, std::move(input), source,
                                             observer.warn);
    if (chain->lost() > 0) warn_of_damage(engine, observer);
    if (chain->evicted() > 0) {
      observer.note(
          fmt::format("Evicted {} of the least recently used texts, to keep the store within --disk {}.",
                      storage::size_text(chain->evicted()), storage::size_text(engine.plan.store.target)));
    }
  }
  try {
    return state_->ingest(tokens, chain, observer);
  } catch (...) {
    // A queued write would hold the chain open, and its room with it, after this context has gone.
    engine.tiers.settle();
    throw;
  }
}

void Context::focus(std::span<const std::int64_t> places) {
  if (!std::ranges::all_of(places, [&](std::int64_t place) { return 0 <= place && place < size(); }))
    throw std::invalid_argument("Context::focus needs positions within the context.");
  Sequence& sequence = state_->sequence;
  sequence.focus.clear();
  sequence.selection_life = 0;
  std::int64_t room = state_->settings.budget / kBlockTokens / 2;
  for (const std::int64_t place : places.first(std::min(places.size(), kFocusPlaces))) {
    std::int64_t first = std::max<std::int64_t>(place - kFocusMargin, 0) / kBlockTokens;
    // The tail's last block is still being written.
    std::int64_t end = std::min((place + kFocusMargin) / kBlockTokens + 1, size() / kBlockTokens);
    while (end - first > room) (first + end) * kBlockTokens < 2 * place ? ++first : --end;
    if (first == end) continue;
    std::vector<std::int64_t>& blocks = sequence.focus.emplace_back(end - first);
    std::iota(blocks.begin(), blocks.end(), first);
    room -= end - first;
  }
}

std::span<const float> Context::extend(std::span<const Token> tokens, const Observer& observer) {
  if (tokens.empty()) throw std::invalid_argument("Context::extend needs at least one token.");
  ConstMatrix rows;
  state_->for_each_chunk(tokens, Purpose::kScratch, [&](std::span<const Token> chunk, bool last) {
    rows = state_->append_scratch(chunk, last ? Until::kOutput : Until::kStored, observer);
  });
  return state_->logits(rows, rows.rows - 1);
}

void Context::predict(std::span<const Token> tokens,
                      const std::function<void(std::span<const float>)>& on_logits) {
  state_->for_each_chunk(tokens, Purpose::kScratch, [&](std::span<const Token> chunk, bool /*last*/) {
    const ConstMatrix rows = state_->append_scratch(chunk, Until::kOutput, {});
    for (std::int64_t row = 0; row < rows.rows; ++row) on_logits(state_->logits(rows, row));
  });
}

std::vector<float> Context::search(std::span<const Token> tokens, std::span<const float> weights,
                                   const Observer& observer) {
  if (weights.size() != tokens.size() ||
      !std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) {
    throw std::invalid_argument("Context::search needs one finite weight for each token.");
  }
  std::vector<float> heat(kernels::ceil_div(size() + std::ssize(tokens), kBlockTokens));
  state_->for_each_chunk(tokens, Purpose::kScratch, [&](std::span<const Token> chunk, bool /*last*/) {
    state_->append_scratch(chunk, Until::kOutput, observer,
                           {weights.subspan(chunk.data() - tokens.data(), chunk.size()), heat});
  });
  require_finite(heat, size());
  return heat;
}

}  // namespace longreach
