#include "engine/context.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "engine/executor/sequence_state.h"
#include "memory/error.h"

namespace longreach {
namespace {

static_assert(kTokensPerBlock == kernels::kBlockTokens && kTokensPerPage == kernels::kPageTokens);

using kernels::kBlockTokens;
using kernels::kPageTokens;
using Until = models::Decoder::Until;

// To each side of a hit, so that a sentence lies within its two or three blocks.
constexpr std::int64_t kFocusMargin = 24;
static_assert(std::int64_t{kFocusHits} * (kernels::ceil_div(2 * kFocusMargin, kBlockTokens) + 1) <=
              kMostFocusBlocks);

// `shares` are laid out as AttentionProbe::mass.
void add_shares(const models::DecoderConfig& config, std::span<const float> shares, std::int64_t tokens,
                AttentionMass& mass) {
  mass.tokens += tokens;
  mass.heads.resize(config.layers.size());
  for (std::size_t layer = 0; layer < config.layers.size(); ++layer) {
    mass.heads[layer].resize(config.layers[layer].attention.heads.kv_heads);
    const float* next = &shares[layer * shares.size() / config.layers.size()];
    for (HeadMass& head : mass.heads[layer]) {
      head.near += *next++;
      head.attended += *next++;
    }
  }
}

}  // namespace

struct Context::Impl : executor::SequenceState {
  using SequenceState::SequenceState;

  void require_room(std::int64_t count) const {
    if (size() + count <= engine().plan.pages * kPageTokens) return;
    throw memory::CapacityError(
        fmt::format("A context of {} tokens is longer than the engine was planned for.\n"
                    "Make an engine for that length.",
                    size() + count));
  }

  // The tokens of a chunk lie within one page. An exact selection is made for each token.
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

  // How many of the whole pages that `tokens` start with one pass ingests. A page with a picture goes alone,
  // since the plan has RAM for the rows of one.
  std::int64_t pages_together(std::span<const Token> tokens, bool keeps) const {
    const std::int64_t most = std::min(engine().plan.chunk_pages, std::ssize(tokens) / kPageTokens);
    std::int64_t count = 0;
    while (count < most && !(keeps && found(pages() + count)) &&
           (count == 0 || !stores_state_after(pages() + count)) &&
           std::ranges::min(tokens.subspan(count * kPageTokens, kPageTokens)) >= 0)
      ++count;
    return std::max<std::int64_t>(count, 1);
  }

  // Tokens that were not computed.
  struct Spared {
    std::int64_t stored = 0;
    std::int64_t recent = 0;
  };

  // If `keeps`, the tokens are those that it was last revised for. Progress counts from `done`.
  Spared ingest(std::span<const Token> tokens, bool keeps, std::int64_t done, const Observer& observer) {
    const std::int64_t total = done + std::ssize(tokens);
    std::int64_t reused = 0;
    std::int64_t recent = 0;
    for (std::int64_t page = pages(); keeps && page < (size() + std::ssize(tokens)) / kPageTokens; ++page)
      reused += found(page) ? kPageTokens : 0;
    done += reused;
    require_room(std::ssize(tokens));
    for (std::int64_t count = 0; !tokens.empty(); tokens = tokens.subspan(count)) {
      count = std::min(std::ssize(tokens), chunk_limit(Purpose::kIngest));
      if (count == kPageTokens && keeps && found(pages())) {
        reuse(tokens.first(count));
        if (!found(pages())) reused -= resume(observer);
        continue;
      }
      const std::int64_t recalled = recall(tokens.first(count), Purpose::kIngest, observer);
      recent += recalled;
      if (count == kPageTokens && recalled == 0) count *= pages_together(tokens, keeps);
      observer.progress({Stage::kIngest, {}, std::exchange(done, done + count), total});
      compute({.tokens = tokens.first(count), .kept = keeps, .recalled = recalled}, observer);
      commit(count, observer);
    }
    return {std::max<std::int64_t>(reused, 0), recent};
  }

  void finish_ingest(std::int64_t total, const Observer& observer) {
    save(observer);
    observer.progress({Stage::kIngest, {}, total, total});
  }

  // So that a text that was cancelled can go on from where it stopped.
  void try_to_save_state() try {
    if (engine().plan.state_pages > 0) save({});
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    // The caller has the first failure to report.
  }

  // How many of its first pages are the start of `tokens`.
  std::int64_t pages_in_common(std::span<const Token> tokens) const {
    std::int64_t page = 0;
    while (page < std::min(pages(), std::ssize(tokens) / kPageTokens) &&
           std::ranges::equal(input(page), tokens.subspan(page * kPageTokens, kPageTokens)))
      ++page;
    return page;
  }

  executor::Keep keep_command(std::span<const Token> tokens) const {
    executor::Keep command{.fingerprint = fingerprint(engine(), settings()), .images = index_rows};
    if (!engine().encoder_cache) {
      command.tokens.assign(tokens.begin(), tokens.end());
      return command;
    }
    command.tokens = engine().model.images.lasting(tokens);
    for (const SharedPicture& picture : engine().model.images.pictures_in(tokens)) {
      command.images.push_back(engine().encoder_cache->rows_shape(*picture));
      command.images.push_back(image_terms_shape(engine(), *picture));
    }
    return command;
  }

  // A page can pass from one chain to the next, but neither into the store nor out of it. The old chain
  // closes first, so that the new one can take its place, and go on in its files.
  Kept reopen(std::span<const Token> tokens, executor::Keep command, const Observer& observer) {
    rewind(kept() ? pages_in_common(tokens) : 0);
    const executor::StoredPages stored = keep(std::move(command), observer);
    std::int64_t end = pages();
    while (found(end)) ++end;
    return {stored.context, stored.known, end * kPageTokens};
  }

  std::vector<storage::RowsShape> index_rows;
};

void keep_rows(Context& context, std::vector<storage::RowsShape> rows) {
  context.impl().index_rows = std::move(rows);
}

void share_pages(Context& context, const Sharing& sharing) { context.impl().share(sharing); }

std::int64_t extend_from_recent(Context& context, std::span<const Token> tokens, const Observer& observer) {
  Context::Impl& own = context.impl();
  own.require_room(std::ssize(tokens));
  std::int64_t done = 0;
  do {
    const std::span<const Token> rest = tokens.subspan(done);
    const std::int64_t count = own.recall(rest.first(std::min(std::ssize(rest), context.chunk_limit())),
                                          Purpose::kScratch, observer);
    if (count == 0) break;
    own.compute({.tokens = rest.first(count), .purpose = Purpose::kScratch, .recalled = count}, observer);
    own.commit(count, observer);
    done += count;
  } while (own.size() % kPageTokens == 0);
  return done;
}

void remember_tail(Context& context) { context.impl().remember(); }

Context::Context(Engine& engine, std::optional<AttentionMode> mode) {
  AttentionSettings settings = engine.impl().plan.settings;
  settings.mode = mode.value_or(settings.mode);
  impl_ = std::make_unique<Impl>(engine.impl(), settings);
}

Context::Context(const Context& other) : impl_(std::make_unique<Impl>(*other.impl_)) {}

Context::~Context() = default;

std::int64_t Context::size() const { return impl_->size(); }

AttentionMode Context::mode() const { return impl_->settings().mode; }

void Context::ingest(std::span<const Token> tokens, const Observer& observer) {
  impl_->ingest(tokens, false, 0, observer);
  impl_->finish_ingest(std::ssize(tokens), observer);
}

std::int64_t Context::keep(std::span<const Token> tokens, Input input, const Observer& observer) {
  if (size() != 0) throw std::invalid_argument("Context::keep needs an empty context.");
  revise(tokens, tokens.empty() ? std::nullopt : std::optional(std::move(input)), {}, observer);
  return catch_up(tokens, observer);
}

std::optional<Kept> Context::revise(std::span<const Token> tokens, std::optional<Input> input,
                                    std::optional<std::uint64_t> predecessor, const Observer& observer) {
  impl_->require_room(std::ssize(tokens) - size());
  impl_->remember();  // The tail is cut off, and is likely to be read again.
  if (!input || !impl_->engine().plan.keeps) {
    impl_->rewind(impl_->kept() ? 0 : impl_->pages_in_common(tokens));
    return std::nullopt;
  }
  executor::Keep command = impl_->keep_command(tokens);
  command.input = std::move(*input);
  command.predecessor = predecessor;
  return impl_->reopen(tokens, std::move(command), observer);
}

void Context::grow(std::span<const Token> tokens, std::int64_t unchanged, const storage::Growth& growth,
                   const Observer& observer) {
  if (!impl_->engine().plan.keeps) throw std::invalid_argument("Context::grow needs an engine that keeps.");
  impl_->require_room(std::ssize(tokens) - size());
  impl_->remember();
  const bool reopens = !impl_->kept() || unchanged < kPageTokens;
  const std::int64_t first = reopens ? 0 : std::min(unchanged, std::ssize(tokens)) / kPageTokens;
  executor::Keep command = impl_->keep_command(tokens.subspan(first * kPageTokens));
  if (reopens) {
    command.growth = growth;
    impl_->reopen(tokens, std::move(command), observer);
  } else {
    impl_->grow({.first = first,
                 .tokens = std::move(command.tokens),
                 .images = std::move(command.images),
                 .text_bytes = growth.text_bytes},
                observer);
  }
}

std::int64_t Context::catch_up(std::span<const Token> tokens, const Observer& observer) {
  if (std::ssize(tokens) < size()) throw std::invalid_argument("Context::catch_up needs all of the tokens.");
  try {
    const std::int64_t reused = impl_->ingest(tokens.subspan(size()), true, size(), observer).stored;
    impl_->finish_ingest(size(), observer);
    return reused;
  } catch (...) {
    // A queued write would hold the chain open, and its room with it, after this context has gone.
    impl_->engine().executor.execute(executor::Drain());
    impl_->try_to_save_state();
    throw;
  }
}

std::int64_t Context::read_page(std::span<const Token> tokens, const Observer& observer) {
  return read_chunk(tokens.first(std::min(std::ssize(tokens), (size() / kPageTokens + 1) * kPageTokens)),
                    observer);
}

std::int64_t Context::read_chunk(std::span<const Token> tokens, const Observer& observer) {
  const std::int64_t most = (size() / kPageTokens + impl_->engine().plan.chunk_pages) * kPageTokens;
  if (std::ssize(tokens) < size())
    throw std::invalid_argument("A context reads on only from all of the tokens.");
  const auto [stored, recent] =
      impl_->ingest(tokens.first(std::min(most, std::ssize(tokens))).subspan(size()), true, size(), observer);
  return stored + recent;
}

void Context::save(const Observer& observer) { impl_->save(observer); }

void Context::focus(std::span<const std::int64_t> positions) {
  if (!std::ranges::all_of(positions, [&](std::int64_t hit) { return 0 <= hit && hit < size(); }))
    throw std::invalid_argument("Context::focus needs positions within the context.");
  std::vector<std::vector<std::int64_t>> focused;
  std::int64_t room = impl_->settings().beyond.budget / kBlockTokens / 2;
  for (const std::int64_t hit : positions.first(std::min(positions.size(), kFocusHits))) {
    std::int64_t first = std::max<std::int64_t>(hit - kFocusMargin, 0) / kBlockTokens;
    // The tail's last block is still being written.
    std::int64_t end = std::min((hit + kFocusMargin) / kBlockTokens + 1, size() / kBlockTokens);
    while (end - first > room) (first + end) * kBlockTokens < 2 * hit ? ++first : --end;
    if (first == end) continue;
    std::vector<std::int64_t>& blocks = focused.emplace_back(end - first);
    std::iota(blocks.begin(), blocks.end(), first);
    room -= end - first;
  }
  impl_->focus(std::move(focused));
}

std::int64_t Context::chunk_limit() const { return impl_->chunk_limit(Purpose::kScratch); }

std::int64_t Context::draft_limit() const {
  const AttentionSettings& settings = impl_->settings();
  // A state is computed again after a draft that was partly wrong, by a chunk that shares its selection.
  if (reach_of(settings, impl_->pages(), Purpose::kScratch).selects() &&
      (settings.selection_life(impl_->pages()) > 1 || impl_->engine().config.has_state()))
    return 0;
  return std::min(impl_->engine().plan.draft_tokens, chunk_limit() - 1);
}

void Context::forward(std::span<const Chunk> chunks, const Observer& observer, AttentionMass* mass) {
  if (chunks.empty()) return;
  Engine::Impl& engine = chunks.front().context->impl_->engine();
  const auto rows_of = [&](const Chunk& chunk) {
    return executor::Rows{.tokens = chunk.tokens,
                          .purpose = Purpose::kScratch,
                          .until = chunk.scored > 0 || mass != nullptr ? Until::kOutput : Until::kStored,
                          .measures_mass = mass != nullptr,
                          .drafted = chunk.drafted};
  };
  struct Scored {
    std::int64_t row = 0;
    const Chunk* chunk = nullptr;
    std::int64_t size = 0;  // Of its context, before the pass.
  };
  std::vector<Scored> scored;
  std::int64_t rows = 0;
  for (const Chunk& chunk : chunks) {
    const Impl& own = *chunk.context->impl_;
    const std::int64_t count = std::ssize(chunk.tokens);
    if (&own.engine() != &engine || std::ranges::count(chunks, chunk.context, &Chunk::context) > 1)
      throw std::invalid_argument("A forward pass needs distinct contexts of one engine.");
    if (count < 1 || count > chunk.context->chunk_limit() || chunk.scored < 0 || chunk.scored > count)
      throw std::invalid_argument("A chunk needs from 1 to chunk_limit() tokens, and no more scored ones.");
    if (mass != nullptr && own.size() >= own.settings().trained_length)
      throw std::invalid_argument("Attention mass is measured only within the trained length.");
    own.require_room(count);
    rows += count;
    for (std::int64_t row = rows - chunk.scored; row < rows; ++row)
      scored.push_back({row, &chunk, own.size()});
  }
  if (std::ssize(chunks) > engine.plan.batch || rows > kPageTokens)
    throw std::invalid_argument(
        "A forward pass takes the engine's batch of contexts, and 256 tokens, at most.");
  observer.progress({Stage::kAnswer, {}, chunks.front().context->size(), 0});

  std::vector<float> shares;
  if (chunks.size() == 1) {
    shares = chunks.front().context->impl_->compute(rows_of(chunks.front()), observer);
  } else {
    const auto discard = [&] {
      for (const Chunk& chunk : chunks) chunk.context->impl_->discard();
    };
    try {
      for (const Chunk& chunk : chunks) chunk.context->impl_->resume(observer);
      executor::Forward command;
      for (const Chunk& chunk : chunks) chunk.context->impl_->add_to(command, rows_of(chunk));
      shares = run_forward(engine, std::move(command));
    } catch (const storage::DamageError&) {
      discard();
      for (const Chunk& chunk : chunks)
        forward({&chunk, 1}, observer, mass);  // Alone, each repairs its pages.
      return;
    } catch (...) {
      discard();
      throw;
    }
  }

  if (mass != nullptr) add_shares(engine.config, shares, rows, *mass);

  // The output layer takes a batch of neighbouring rows at a time.
  const auto is_moot = [](const Scored& one) {
    return one.chunk->drafted && one.chunk->context->size() > one.size;
  };
  for (auto next = scored.begin(); (next = std::find_if_not(next, scored.end(), is_moot)) != scored.end();) {
    const std::int64_t most = std::min(engine.plan.logit_rows(), scored.end() - next);
    std::int64_t count = 1;
    while (count < most && next[count].row == next->row + count) ++count;
    const bool likeliest =
        std::any_of(next, next + count, [](const Scored& one) { return one.chunk->on_likeliest != nullptr; });
    const std::vector<executor::Report> reports =
        engine.executor.execute(executor::Score{{next->row, count}, likeliest});
    for (std::int64_t row = 0; row < count; ++row, ++next) {
      const Chunk& chunk = *next->chunk;
      if (is_moot(*next)) continue;
      if (!chunk.on_likeliest || !chunk.on_likeliest(join_likeliest(reports, row, next->size)))
        chunk.on_logits(engine.download(row, next->size));
    }
  }
}

void Context::commit(std::int64_t count) { impl_->commit(count); }

std::span<const float> Context::extend(std::span<const Token> tokens, const Observer& observer) {
  if (tokens.empty()) throw std::invalid_argument("Context::extend needs at least one token.");
  std::span<const float> last_logits;
  impl_->for_each_chunk(tokens, Purpose::kScratch, [&](std::span<const Token> part, bool last) {
    const Chunk chunk{this, part, last ? 1 : 0, [&](std::span<const float> logits) { last_logits = logits; }};
    forward({&chunk, 1}, observer);
    commit(std::ssize(part));
  });
  return last_logits;
}

void Context::extend_together(std::span<const Move> moves, const Observer& observer) {
  std::vector<Chunk> chunks;
  chunks.reserve(moves.size());
  for (const Move& move : moves) {
    chunks.push_back({move.context, {&move.token, 1}, 1, [&move](std::span<const float> logits) {
                        move.context->commit(1);
                        move.on_logits(logits);
                      }});
  }
  forward(chunks, observer);
}

void Context::predict(std::span<const Token> tokens,
                      const std::function<void(std::span<const float>)>& on_logits) {
  impl_->for_each_chunk(tokens, Purpose::kScratch, [&](std::span<const Token> part, bool /*last*/) {
    const Chunk chunk{this, part, std::ssize(part), std::cref(on_logits)};
    forward({&chunk, 1});
    commit(std::ssize(part));
  });
}

std::vector<float> Context::search(std::span<const Token> tokens, std::span<const float> weights,
                                   const Observer& observer) {
  return search_by({}, tokens, weights, observer);
}

std::vector<float> Context::search_by(const HeadGroups& groups, std::span<const Token> tokens,
                                      std::span<const float> weights, const Observer& observer) {
  const auto fits = [&](const std::vector<std::int32_t>& heads, const models::LayerConfig& layer) {
    return std::ssize(heads) == layer.attention.heads.kv_heads &&
           std::ranges::all_of(heads, [&](std::int32_t group) { return group < groups.count; });
  };
  if (groups.count < 1 ||
      (!groups.of.empty() && !std::ranges::equal(groups.of, impl_->engine().config.layers, fits)))
    throw std::invalid_argument("Context::search_by needs a group, or none, for each KV head of each layer.");
  if (weights.size() != tokens.size() ||
      !std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) {
    throw std::invalid_argument("Context::search needs one finite weight for each token.");
  }
  std::vector<float> scores(groups.count * kernels::ceil_div(size() + std::ssize(tokens), kBlockTokens));
  impl_->for_each_chunk(tokens, Purpose::kSearch, [&](std::span<const Token> chunk, bool /*last*/) {
    observer.progress({Stage::kAnswer, {}, size(), 0});
    const auto own_weights = weights.subspan(chunk.data() - tokens.data(), chunk.size());
    const std::vector<float> more =
        impl_->compute({chunk, Purpose::kSearch, Until::kOutput, own_weights, false, &groups}, observer);
    commit(std::ssize(chunk));
    std::ranges::transform(more, scores, scores.begin(), std::plus());
  });
  require_finite(scores, size());
  return scores;
}

}  // namespace longreach
