#include "engine/ranks/shared_sequence.h"

#include <algorithm>
#include <set>
#include <utility>

namespace longreach::ranks {
namespace {

using kernels::kPageTokens;

void end(Team& team, SequenceId id) noexcept try {
  team.order(End{id});
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // The team is broken, and its ranks free their sequences when they go.
}

SequenceId begin(Engine::Parts& engine, std::optional<SequenceId> original) {
  const SequenceId id = engine.next_sequence++;
  try {
    engine.team.order(Begin{id, original});
  } catch (...) {
    end(engine.team, id);
    throw;
  }
  return id;
}

Holding held_by_all(std::vector<Report> reports) {
  Holding all = std::move(reports.front().holding);
  for (const Report& report : std::span(reports).subspan(1)) {
    for (std::size_t page = 0; page < all.found.size(); ++page)
      all.found[page] = all.found[page] && report.holding.found[page];
  }
  return all;
}

}  // namespace

SharedSequence::SharedSequence(Engine::Parts& engine, const AttentionSettings& settings)
    : engine_(engine), settings_(settings), id_(begin(engine, std::nullopt)) {}

SharedSequence::SharedSequence(const SharedSequence& other)
    : engine_(other.engine_),
      settings_(other.settings_),
      id_(begin(engine_, other.id_)),
      size_(other.size_),
      inputs_(other.inputs_),
      found_(other.found_),
      selection_life_(other.selection_life_),
      focus_(other.focus_) {}

SharedSequence::~SharedSequence() { end(engine_.team, id_); }

std::span<const Token> SharedSequence::input(std::int64_t page) const {
  return inputs_[page] ? std::span(*inputs_[page]) : std::span<const Token>();
}

void SharedSequence::cut_back(std::int64_t pages) {
  inputs_.resize(pages);
  size_ = pages * kPageTokens;
  focus({});
}

void SharedSequence::rewind(std::int64_t pages) {
  cut_back(pages);
  found_.reset();
  engine_.team.order(Rewind{id_, pages});
}

Holding SharedSequence::keep(Keep order, const Observer& observer) try {
  order.id = id_;
  Holding all = held_by_all(engine_.team.order(std::move(order), observer));
  found_ = std::make_shared<std::vector<bool>>(all.found);
  cut_back(std::min(pages(), std::ranges::find(all.found, false) - all.found.begin()));
  engine_.team.order(Adopt{id_, pages(), all.context});
  return all;
} catch (...) {
  rewind(0);
  throw;
}

void SharedSequence::grow(Grow order, const Observer& observer) try {
  cut_back(std::min(pages(), order.first));
  found_->resize(order.first);
  order.id = id_;
  order.pages = pages();
  const Holding all = held_by_all(engine_.team.order(std::move(order), observer));
  found_->insert(found_->end(), all.found.begin(), all.found.end());
} catch (...) {
  rewind(0);
  throw;
}

void SharedSequence::reuse(std::span<const Token> tokens) {
  engine_.team.order(Reuse{id_, pages()});
  add_page(tokens);
  size_ += kPageTokens;
}

void SharedSequence::save(const Observer& observer) { engine_.team.order(Save{id_}, observer); }

void SharedSequence::focus(std::vector<std::vector<std::int64_t>> places) {
  focus_ = std::move(places);
  selection_life_ = 0;
}

Forward::Chunk SharedSequence::part_in(const Chunk& chunk) const {
  return {id_, size_, reach_of(settings_, pages(), chunk.purpose), chunk.decodes() && selection_life_ > 0,
          focus_};
}

std::vector<float> SharedSequence::forward(const Chunk& chunk) {
  Forward order{{part_in(chunk)}, {chunk.tokens.begin(), chunk.tokens.end()}, chunk.until};
  order.heat_weights.assign(chunk.heat_weights.begin(), chunk.heat_weights.end());
  std::vector<Token> text = order.tokens;
  if (engine_.eye) {
    order.picture_rows = engine_.eye->show(chunk.tokens);
    std::erase_if(text, [](Token token) { return token < 0; });
  }
  require_tokens(engine_.config, text);
  if (!order.chunks.front().reuse_selection) selection_life_ = 0;  // It is overwritten, even if this fails.

  std::vector<Report> reports = engine_.team.order(std::move(order));
  std::vector<float> heat = std::move(reports.front().values);
  for (const Report& report : std::span(reports).subspan(1))
    std::ranges::transform(heat, report.values, heat.begin(), std::plus());
  return heat;
}

void SharedSequence::advance(const Chunk& chunk) {
  const std::int64_t count = std::ssize(chunk.tokens);
  if ((size_ + count) % kPageTokens == 0) {
    const bool ingested_whole = chunk.purpose == Purpose::kIngest && count == kPageTokens;
    engine_.team.order(Seal{id_, pages(), ingested_whole && chunk.kept && has_place(pages())});
    add_page(ingested_whole ? chunk.tokens : std::span<const Token>());
  } else if (chunk.decodes()) {
    selection_life_ = (selection_life_ > 0 ? selection_life_ : settings_.selection_life) - 1;
  }
  size_ += count;
}

void SharedSequence::add_page(std::span<const Token> input) {
  inputs_.push_back(input.empty() ? nullptr
                                  : std::make_shared<std::vector<Token>>(input.begin(), input.end()));
  selection_life_ = 0;  // The far blocks change with the page.
}

std::vector<float> SharedSequence::append(const Chunk& chunk, const Observer& observer) {
  std::set<std::int64_t> repaired;
  const auto can_repair = [&](std::optional<std::int64_t> page) {
    return page && *page < pages() && inputs_[*page] && !repaired.contains(*page);
  };
  // A repair may meet damage in its turn. Each round mends a page or finds an earlier one, so this ends.
  for (std::optional<std::int64_t> page;;) {
    try {
      if (!page) {
        std::vector<float> heat = forward(chunk);
        advance(chunk);
        return heat;
      }
      recompute(*page);
      repaired.insert(*page);
    } catch (const storage::DamageError&) {
      const std::optional<std::int64_t> found = first_damaged(observer);
      if (found == page || !can_repair(found)) throw;
      page = found;
      continue;
    }
    observer.progress({Stage::kRepair, {}, std::ssize(repaired) * kPageTokens, 0});
    page = first_damaged(observer);
    // Any that is left and cannot be mended is an error only if the chunk needs it.
    if (can_repair(page)) continue;
    page.reset();
    save(observer);
  }
}

// A page is computed from those before it, so the earliest is repaired first.
std::optional<std::int64_t> SharedSequence::first_damaged(const Observer& observer) {
  std::optional<std::int64_t> first;
  for (const Report& report : engine_.team.order(Inspect{id_}, observer)) {
    if (report.damaged && (!first || report.damaged < first)) first = report.damaged;
  }
  return first;
}

void SharedSequence::recompute(std::int64_t page) {
  SharedSequence before(*this);
  before.cut_back(page);
  before.forward({input(page)});
  engine_.team.order(Mend{id_, page, before.id_});
}

}  // namespace longreach::ranks
