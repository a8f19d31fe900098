#include "engine/context.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "engine/fingerprint.h"
#include "engine/ranks/shared_sequence.h"
#include "engine/vision/album.h"
#include "memory/error.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;
using kernels::kPageTokens;
using Until = models::Decoder::Until;

// Enough for a question with several parts. Each costs an operation in every layer.
constexpr std::size_t kFocusPlaces = 4;
// To each side of a place, so that a sentence lies within its two or three blocks.
constexpr std::int64_t kFocusMargin = 24;

}  // namespace

struct Context::State : ranks::SharedSequence {
  using SharedSequence::SharedSequence;

  void require_room(std::int64_t count) const {
    if (size() + count <= engine().plan.pages * kPageTokens) return;
    throw memory::CapacityError(
        fmt::format("A context of {} tokens is longer than the engine was planned for.\n"
                    "Make an engine for that length.",
                    size() + count));
  }

  // The tokens of a chunk lie within one page, and share a selection unless that is exact.
  std::int64_t chunk_limit(Purpose purpose) const {
    const Reach reach = reach_of(settings(), pages(), purpose);
    if (reach.selects() && reach.selection == Selection::kExact) return 1;
    return kPageTokens - size() % kPageTokens;
  }

  // Calls visit(chunk, is the last) on each chunk of `tokens`. Each must be appended.
  template <class Visit>
  void for_each_chunk(std::span<const Token> tokens, Purpose purpose, const Visit& visit) {
    const std::int64_t count = std::ssize(tokens);
    require_room(count);
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t part = std::min(count - done, chunk_limit(purpose));
      visit(tokens.subspan(done, part), done + part == count);
      done += part;
    }
  }

  // If `keeps`, the tokens are those that it was last revised for. Progress counts from `done`. Returns the
  // number of tokens found in the store.
  std::int64_t ingest(std::span<const Token> tokens, bool keeps, std::int64_t done,
                      const Observer& observer) {
    const std::int64_t total = done + std::ssize(tokens);
    std::int64_t reused = 0;
    for (std::int64_t page = pages(); keeps && page < (size() + std::ssize(tokens)) / kPageTokens; ++page)
      reused += found(page) ? kPageTokens : 0;
    done += reused;
    for_each_chunk(tokens, Purpose::kIngest, [&](std::span<const Token> chunk, bool /*last*/) {
      if (keeps && chunk.size() == kPageTokens && found(pages())) return reuse(chunk);
      observer.progress({Stage::kIngest, {}, std::exchange(done, done + std::ssize(chunk)), total});
      append({.tokens = chunk, .kept = keeps}, observer);
    });
    return reused;
  }

  void finish_ingest(std::int64_t total, const Observer& observer) {
    save(observer);
    observer.progress({Stage::kIngest, {}, total, total});
  }

  // How many of its first pages are the start of `tokens`.
  std::int64_t pages_in_common(std::span<const Token> tokens) const {
    std::int64_t page = 0;
    while (page < std::min(pages(), std::ssize(tokens) / kPageTokens) &&
           std::ranges::equal(input(page), tokens.subspan(page * kPageTokens, kPageTokens)))
      ++page;
    return page;
  }

  ranks::Keep order_to_keep(std::span<const Token> tokens) const {
    const Engine::Parts& parts = engine();
    ranks::Keep order{.fingerprint = fingerprint(parts, settings())};
    if (!parts.eye) {
      order.tokens.assign(tokens.begin(), tokens.end());
      return order;
    }
    order.tokens = parts.gallery.lasting(tokens);
    for (const SharedPicture& picture : parts.gallery.pictures_in(tokens)) {
      order.images.push_back(parts.eye->rows_shape(*picture));
      order.images.push_back(Album::stored_shape(parts, *picture));
    }
    return order;
  }

  // A page can pass from one chain to the next, but neither into the store nor out of it. The old chain
  // closes first, so that the new one can take its place, and go on in its files.
  Kept reopen(std::span<const Token> tokens, ranks::Keep order, const Observer& observer) {
    rewind(kept() ? pages_in_common(tokens) : 0);
    const auto [context, known, found] = keep(std::move(order), observer);
    return {context, known, (std::ranges::find(found, false) - found.begin()) * kPageTokens};
  }

  std::vector<float> append_scratch(std::span<const Token> chunk, Until until, const Observer& observer,
                                    std::span<const float> heat_weights = {}) {
    observer.progress({Stage::kAnswer, {}, size(), 0});
    return append({chunk, Purpose::kScratch, until, heat_weights}, observer);
  }
};

Context::Context(Engine& engine, std::optional<AttentionMode> mode) {
  AttentionSettings settings = engine.parts().plan.settings;
  settings.mode = mode.value_or(settings.mode);
  state_ = std::make_unique<State>(engine.parts(), settings);
}

Context::Context(const Context& other) : state_(std::make_unique<State>(*other.state_)) {}

Context::~Context() = default;

std::int64_t Context::size() const { return state_->size(); }

void Context::ingest(std::span<const Token> tokens, const Observer& observer) {
  state_->ingest(tokens, false, 0, observer);
  state_->finish_ingest(std::ssize(tokens), observer);
}

std::int64_t Context::keep(std::span<const Token> tokens, Input input, const Observer& observer) {
  if (size() != 0) throw std::invalid_argument("Context::keep needs an empty context.");
  revise(tokens, tokens.empty() ? std::nullopt : std::optional(std::move(input)), {}, observer);
  return catch_up(tokens, observer);
}

std::optional<Kept> Context::revise(std::span<const Token> tokens, std::optional<Input> input,
                                    std::optional<std::uint64_t> predecessor, const Observer& observer) {
  state_->require_room(std::ssize(tokens) - size());
  if (!input || !state_->engine().plan.keeps) {
    state_->rewind(state_->kept() ? 0 : state_->pages_in_common(tokens));
    return std::nullopt;
  }
  ranks::Keep order = state_->order_to_keep(tokens);
  order.input = std::move(*input);
  order.predecessor = predecessor;
  return state_->reopen(tokens, std::move(order), observer);
}

void Context::grow(std::span<const Token> tokens, std::int64_t unchanged, const storage::Growth& growth,
                   const Observer& observer) {
  if (!state_->engine().plan.keeps) throw std::invalid_argument("Context::grow needs an engine that keeps.");
  state_->require_room(std::ssize(tokens) - size());
  const std::int64_t first = state_->kept() ? unchanged / kPageTokens : 0;
  ranks::Keep order = state_->order_to_keep(tokens.subspan(first * kPageTokens));
  if (first == 0) {
    order.growth = growth;
    state_->reopen(tokens, std::move(order), observer);
  } else {
    state_->grow({.first = first,
                  .tokens = std::move(order.tokens),
                  .images = std::move(order.images),
                  .text_bytes = growth.text_bytes},
                 observer);
  }
}

std::int64_t Context::catch_up(std::span<const Token> tokens, const Observer& observer) {
  if (std::ssize(tokens) < size()) throw std::invalid_argument("Context::catch_up needs all of the tokens.");
  try {
    const std::int64_t reused = state_->ingest(tokens.subspan(size()), true, size(), observer);
    state_->finish_ingest(size(), observer);
    return reused;
  } catch (...) {
    // A queued write would hold the chain open, and its room with it, after this context has gone.
    state_->engine().team.order(ranks::Drain());
    throw;
  }
}

std::int64_t Context::read_page(std::span<const Token> tokens, const Observer& observer) {
  if (std::ssize(tokens) < size()) throw std::invalid_argument("Context::read_page needs all of the tokens.");
  const std::int64_t count = std::min(std::ssize(tokens) - size(), kPageTokens - size() % kPageTokens);
  return state_->ingest(tokens.subspan(size(), count), true, size(), observer);
}

void Context::save(const Observer& observer) { state_->save(observer); }

void Context::focus(std::span<const std::int64_t> places) {
  if (!std::ranges::all_of(places, [&](std::int64_t place) { return 0 <= place && place < size(); }))
    throw std::invalid_argument("Context::focus needs positions within the context.");
  std::vector<std::vector<std::int64_t>> heeded;
  std::int64_t room = state_->settings().budget / kBlockTokens / 2;
  for (const std::int64_t place : places.first(std::min(places.size(), kFocusPlaces))) {
    std::int64_t first = std::max<std::int64_t>(place - kFocusMargin, 0) / kBlockTokens;
    // The tail's last block is still being written.
    std::int64_t end = std::min((place + kFocusMargin) / kBlockTokens + 1, size() / kBlockTokens);
    while (end - first > room) (first + end) * kBlockTokens < 2 * place ? ++first : --end;
    if (first == end) continue;
    std::vector<std::int64_t>& blocks = heeded.emplace_back(end - first);
    std::iota(blocks.begin(), blocks.end(), first);
    room -= end - first;
  }
  state_->focus(std::move(heeded));
}

std::span<const float> Context::extend(std::span<const Token> tokens, const Observer& observer) {
  if (tokens.empty()) throw std::invalid_argument("Context::extend needs at least one token.");
  std::int64_t last_row = 0;
  state_->for_each_chunk(tokens, Purpose::kScratch, [&](std::span<const Token> chunk, bool last) {
    state_->append_scratch(chunk, last ? Until::kOutput : Until::kStored, observer);
    last_row = std::ssize(chunk) - 1;
  });
  state_->engine().team.order(ranks::Score{{last_row, 1}});
  return state_->engine().download(0, size());
}

void Context::extend_together(std::span<const Move> moves, const Observer& observer) {
  if (moves.empty()) return;
  Engine::Parts& engine = moves.front().context->state_->engine();
  if (std::ssize(moves) > engine.plan.batch)
    throw std::invalid_argument("Context::extend_together has more contexts than the engine's batch.");
  const auto chunk_of = [](const Move& move) {
    return ranks::Chunk{{&move.token, 1}, Purpose::kScratch, Until::kOutput};
  };
  ranks::Forward order;
  for (const Move& move : moves) {
    const State& state = *move.context->state_;
    if (&state.engine() != &engine || std::ranges::count(moves, move.context, &Move::context) > 1)
      throw std::invalid_argument("Context::extend_together needs distinct contexts of one engine.");
    state.require_room(1);
    order.chunks.push_back(state.part_in(chunk_of(move)));
    order.tokens.push_back(move.token);
  }
  require_tokens(engine.config, order.tokens);
  observer.progress({Stage::kAnswer, {}, moves.front().context->size(), 0});
  try {
    engine.team.order(std::move(order));
  } catch (const storage::DamageError&) {
    // A context repairs its pages when it runs alone.
    for (const Move& move : moves) move.on_logits(move.context->extend({&move.token, 1}, observer));
    return;
  }
  engine.team.order(ranks::Score{{0, std::ssize(moves)}});
  for (std::int64_t row = 0; const Move& move : moves) {
    const std::span<const float> logits = engine.download(row++, move.context->size());
    move.context->state_->advance(chunk_of(move));
    move.on_logits(logits);
  }
}

void Context::predict(std::span<const Token> tokens,
                      const std::function<void(std::span<const float>)>& on_logits) {
  Engine::Parts& engine = state_->engine();
  state_->for_each_chunk(tokens, Purpose::kScratch, [&](std::span<const Token> chunk, bool /*last*/) {
    state_->append_scratch(chunk, Until::kOutput, {});
    for (std::int64_t first = 0; first < std::ssize(chunk); first += engine.plan.batch) {
      const std::int64_t count = std::min(engine.plan.batch, std::ssize(chunk) - first);
      engine.team.order(ranks::Score{{first, count}});
      for (std::int64_t row = 0; row < count; ++row) on_logits(engine.download(row, size()));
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
    const std::vector<float> more = state_->append_scratch(
        chunk, Until::kOutput, observer, weights.subspan(chunk.data() - tokens.data(), chunk.size()));
    std::ranges::transform(more, heat, heat.begin(), std::plus());
  });
  require_finite(heat, size());
  return heat;
}

}  // namespace longreach
