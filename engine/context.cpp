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
#include "engine/vision/album.h"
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

  // `chain` has a place for each whole page, or is null. Progress counts from `done`. Returns the number of
  // tokens found in the chain.
  std::int64_t ingest(std::span<const Token> tokens, const std::shared_ptr<storage::Chain>& chain,
                      std::int64_t done, const Observer& observer) {
    const std::int64_t total = done + std::ssize(tokens);
    std::int64_t reused = 0;
    const std::int64_t end =
        chain ? std::min(chain->size(), (sequence.size + std::ssize(tokens)) / kPageTokens) : 0;
    for (std::int64_t page = std::ssize(sequence.pages); page < end; ++page)
      reused += chain->found(page) ? kPageTokens : 0;
    done += reused;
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
    return reused;
  }

  void finish_ingest(std::int64_t total, const Observer& observer) {
    longreach::save(engine, sequence, observer);
    observer.progress({Stage::kIngest, {}, total, total});
  }

  // Keeps the first pages, for as long as keeps(index) holds, and nothing else.
  template <class Keeps>
  void cut_back(const Keeps& keeps) {
    std::int64_t pages = 0;
    while (pages < std::ssize(sequence.pages) && keeps(pages)) ++pages;
    sequence.pages.resize(pages);
    sequence.inputs.resize(pages);
    sequence.size = pages * kPageTokens;
    sequence.selection_life = 0;
    sequence.focus.clear();
  }

  void open_chain(std::span<const Token> tokens, Input input, std::optional<std::uint64_t> predecessor,
                  const Observer& observer) {
    storage::PageSource source{fingerprint(engine, settings), tokens, kPageTokens,
                               memory::page_disk_bytes(engine.plan.layout)};
    std::vector<Token> lasting;
    if (engine.eye) {
      source.tokens = lasting = engine.gallery.lasting(tokens);
      for (const SharedPicture& picture : engine.gallery.pictures_in(tokens)) {
        source.images.push_back(engine.eye->rows_shape(*picture));
        source.images.push_back(Album::stored_shape(engine, *picture));
      }
    }
    const auto& chain = sequence.chain = std::make_shared<storage::Chain>(
        engine.folder, engine.plan.chain_limits(), std::move(input), source, observer.warn, predecessor);
    cut_back([&](std::int64_t page) { return chain->found(page); });
    for (const memory::Page& page : sequence.pages) engine.tiers.hand_over(page, chain);
    if (chain->lost() > 0) warn_of_damage(engine, observer);
    if (chain->evicted() > 0) {
      observer.note(
          fmt::format("Evicted {} of the least recently used texts, to keep the store within --disk {}.",
                      storage::size_text(chain->evicted()), storage::size_text(engine.plan.store.target)));
    }
  }

  ConstMatrix append_scratch(std::span<const Token> chunk, Until until, const Observer& observer,
                             const HeatProbe& heat = {}) {
    observer.progress({Stage::kAnswer, {}, sequence.size, 0});
    return append({chunk, Purpose::kScratch, until, false, heat}, observer);
  }

  // Returns the chunk's rows as the decoder left them. If it fills a page, that is written as `page`, or else
  // as a new one. The sequence is unchanged if it throws.
  ConstMatrix append(Chunk chunk, const Observer& observer, memory::Page page = {}) {
    const std::int64_t life = std::exchange(sequence.selection_life, 0);
    chunk.reuse_selection = chunk.decodes() && life > 0;
    const ConstMatrix rows = forward_repairing(engine, settings, sequence, chunk, observer);
    advance(chunk, life, std::move(page));
    return rows;
  }

  // Takes in a chunk that has been computed, before which the selection had `life` left.
  void advance(const Chunk& chunk, std::int64_t life, memory::Page page = {}) {
    const std::int64_t count = std::ssize(chunk.tokens);
    if ((sequence.size + count) % kPageTokens == 0) {
      const bool ingested_whole = chunk.purpose == Purpose::kIngest && count == kPageTokens;
      add_page(seal_page(engine, sequence, std::move(page)),
               ingested_whole ? chunk.tokens : std::span<const Token>());
      sequence.selection_life = 0;  // The far blocks change with the page.
    } else if (chunk.decodes()) {
      sequence.selection_life = (life > 0 ? life : settings.selection_life) - 1;
    }
    sequence.size += count;
  }

  void add_page(memory::Page page, std::span<const Token> input) {
    sequence.inputs.push_back(
        input.empty() ? nullptr : std::make_shared<std::vector<Token>>(input.begin(), input.end()));
    sequence.pages.push_back(std::move(page));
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
  state_->ingest(tokens, nullptr, 0, observer);
  state_->finish_ingest(std::ssize(tokens), observer);
}

std::int64_t Context::keep(std::span<const Token> tokens, Input input, const Observer& observer) {
  if (size() != 0) throw std::invalid_argument("Context::keep needs an empty context.");
  revise(tokens, tokens.empty() ? std::nullopt : std::optional(std::move(input)), {}, observer);
  return catch_up(tokens, observer);
}

std::optional<Kept> Context::revise(std::span<const Token> tokens, std::optional<Input> input,
                                    std::optional<std::uint64_t> predecessor, const Observer& observer) {
  Engine::Parts& engine = state_->engine;
  Sequence& sequence = state_->sequence;
  state_->require_room(std::ssize(tokens) - size());
  const bool keeps = input && engine.plan.tiers.kept_bytes > 0;
  engine.tiers.settle();
  // A page can pass from one chain to the next, but neither into the store nor out of it.
  state_->cut_back([&](std::int64_t page) {
    return keeps == (sequence.chain != nullptr) && sequence.inputs[page] &&
           page < std::ssize(tokens) / kPageTokens &&
           std::ranges::equal(*sequence.inputs[page], tokens.subspan(page * kPageTokens, kPageTokens));
  });
  // The old chain closes first, so that the new one can take its place, and go on in its files.
  for (const memory::Page& page : sequence.pages) engine.tiers.hand_over(page, nullptr);
  sequence.chain.reset();
  if (!keeps) return std::nullopt;
  try {
    state_->open_chain(tokens, std::move(*input), predecessor, observer);
  } catch (...) {
    state_->cut_back([](std::int64_t /*page*/) { return false; });
    sequence.chain.reset();
    throw;
  }
  std::int64_t found = 0;
  while (found < sequence.chain->size() && sequence.chain->found(found)) ++found;
  return Kept{sequence.chain->id(), sequence.chain->known(), found * kPageTokens};
}

std::int64_t Context::catch_up(std::span<const Token> tokens, const Observer& observer) {
  if (std::ssize(tokens) < size()) throw std::invalid_argument("Context::catch_up needs all of the tokens.");
  try {
    const std::int64_t reused =
        state_->ingest(tokens.subspan(size()), state_->sequence.chain, size(), observer);
    state_->finish_ingest(size(), observer);
    return reused;
  } catch (...) {
    // A queued write would hold the chain open, and its room with it, after this context has gone.
    state_->engine.tiers.settle();
    throw;
  }
}

std::int64_t Context::read_page(std::span<const Token> tokens, const Observer& observer) {
  if (std::ssize(tokens) < size()) throw std::invalid_argument("Context::read_page needs all of the tokens.");
  const std::int64_t count = std::min(std::ssize(tokens) - size(), kPageTokens - size() % kPageTokens);
  return state_->ingest(tokens.subspan(size(), count), state_->sequence.chain, size(), observer);
}

void Context::save(const Observer& observer) { longreach::save(state_->engine, state_->sequence, observer); }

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
  Engine::Parts& engine = state_->engine;
  return download(engine, engine.decoder.logits(rows.slice_rows(rows.rows - 1, 1)), size());
}

void Context::extend_together(std::span<const Move> moves, const Observer& observer) {
  if (moves.empty()) return;
  Engine::Parts& engine = moves.front().context->state_->engine;
  if (std::ssize(moves) > engine.plan.batch)
    throw std::invalid_argument("Context::extend_together has more contexts than the engine's batch.");
  std::vector<Decoding> batch;
  for (const Move& move : moves) {
    State& state = *move.context->state_;
    if (&state.engine != &engine || std::ranges::count(moves, move.context, &Move::context) > 1)
      throw std::invalid_argument("Context::extend_together needs distinct contexts of one engine.");
    state.require_room(1);
    batch.push_back({state.settings, state.sequence, move.token});
  }
  observer.progress({Stage::kAnswer, {}, batch.front().sequence.size, 0});
  ConstMatrix logits;
  try {
    logits = engine.decoder.logits(forward_together(engine, batch));
  } catch (const storage::DamageError&) {
    // A context repairs its pages when it runs alone.
    for (const Move& move : moves) move.on_logits(move.context->extend({&move.token, 1}, observer));
    return;
  }
  for (std::int64_t row = 0; row < logits.rows; ++row) {
    const Move& move = moves[row];
    State& state = *move.context->state_;
    const std::span<const float> values = download(engine, logits.slice_rows(row, 1), state.sequence.size);
    state.advance({{&move.token, 1}, Purpose::kScratch, Until::kOutput}, state.sequence.selection_life);
    move.on_logits(values);
  }
}

void Context::predict(std::span<const Token> tokens,
                      const std::function<void(std::span<const float>)>& on_logits) {
  state_->for_each_chunk(tokens, Purpose::kScratch, [&](std::span<const Token> chunk, bool /*last*/) {
    const ConstMatrix rows = state_->append_scratch(chunk, Until::kOutput, {});
    Engine::Parts& engine = state_->engine;
    for (std::int64_t first = 0; first < rows.rows; first += engine.plan.batch) {
      const ConstMatrix logits =
          engine.decoder.logits(rows.slice_rows(first, std::min(engine.plan.batch, rows.rows - first)));
      for (std::int64_t row = 0; row < logits.rows; ++row)
        on_logits(download(engine, logits.slice_rows(row, 1), size()));
    }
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
