#include "engine/executor/sequence_state.h"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

namespace longreach::executor {
namespace {

using kernels::kPageTokens;

void end(Executor& executor, SequenceId id) noexcept try {
  executor.execute(End{id});
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // The executor is broken, and its workers free their sequences when they go.
}

SequenceId begin(Engine::Impl& engine, std::optional<SequenceId> original) {
  const SequenceId id = engine.next_sequence++;
  try {
    engine.executor.execute(Begin{id, original});
  } catch (...) {
    end(engine.executor, id);
    throw;
  }
  return id;
}

StoredPages held_by_all(std::vector<Report> reports) {
  StoredPages all = std::move(reports.front().stored);
  for (const Report& report : std::span(reports).subspan(1)) {
    for (std::size_t page = 0; page < all.found.size(); ++page) {
      all.found[page] = all.found[page] && report.stored.found[page];
      all.states[page] = all.states[page] && report.stored.states[page];
    }
  }
  return all;
}

}  // namespace

std::vector<float> run_forward(Engine::Impl& engine, Forward command) {
  std::vector<Report> reports = engine.executor.execute(std::move(command));
  std::vector<float> sums = std::move(reports.front().values);
  for (const Report& report : std::span(reports).subspan(1))
    std::ranges::transform(sums, report.values, sums.begin(), std::plus());
  return sums;
}

void SequenceState::Stored::append(const StoredPages& more) {
  states.resize(found.size());
  found.insert(found.end(), more.found.begin(), more.found.end());
  states.insert(states.end(), more.states.begin(), more.states.end());
  reusable.assign(found.size(), false);
  for (std::size_t end = found.size(); end > 0; --end)
    reusable[end - 1] = found[end - 1] && (states[end - 1] || (end < found.size() && reusable[end]));
}

SequenceState::SequenceState(Engine::Impl& engine, const AttentionSettings& settings)
    : engine_(engine), settings_(settings), id_(begin(engine, std::nullopt)) {}

SequenceState::SequenceState(const SequenceState& other)
    : engine_(other.engine_),
      settings_(other.settings_),
      id_(begin(engine_, other.id_)),
      size_(other.size_),
      inputs_(other.inputs_),
      stored_(other.stored_),
      state_(other.state_),
      past_state_(other.past_state_),
      selection_life_(other.selection_life_),
      focus_(other.focus_),
      shared_(other.shared_) {}

SequenceState::~SequenceState() { end(engine_.executor, id_); }

std::span<const Token> SequenceState::input(std::int64_t page) const {
  return inputs_[page] ? std::span(*inputs_[page]) : std::span<const Token>();
}

void SequenceState::share(const Sharing& sharing) {
  if (engine_.plan.recent_pages == 0) return;
  shared_ = {{storage::Hasher().add(sharing.salt).add(settings_.mode).digest()}, {}, sharing.gives};
}

// Whether its next tokens have the bits that any other sequence would give them.
bool SequenceState::can_share(Purpose purpose) const {
  return std::ssize(shared_.keys) == pages() + 1 && std::ssize(shared_.tail) == size_ % kPageTokens &&
         attends_alike(settings_, pages(), purpose);
}

std::vector<Token> SequenceState::lasting(std::span<const Token> tokens) const {
  return engine_.model.images.lasting(tokens);
}

RecentPages::Copy SequenceState::tail_copy(bool recalls) {
  return [this, recalls](std::int64_t slot, std::int64_t first, std::int64_t end) {
    engine_.executor.execute(CopyTail{id_, pages(), slot, first, end, recalls});
  };
}

void SequenceState::remember() {
  if (shared_.gives) engine_.recent_pages.remember(shared_.keys.back(), shared_.tail, tail_copy(false));
}

std::int64_t SequenceState::recall(std::span<const Token> tokens, Purpose purpose, const Observer& observer) {
  if (!can_share(purpose)) return 0;
  resume(observer);  // Which may compute earlier pages in the tail.
  std::vector<Token> page = shared_.tail;
  std::ranges::copy(lasting(tokens), std::back_inserter(page));
  return engine_.recent_pages.recall(shared_.keys.back(), page, std::ssize(shared_.tail), tail_copy(true));
}

void SequenceState::cut_back(std::int64_t pages) {
  if (std::ssize(shared_.keys) > pages) shared_.keys.resize(pages + 1);
  shared_.tail.clear();
  inputs_.resize(pages);
  size_ = pages * kPageTokens;
  state_.cut_back(pages);
  past_state_.clear();
  focus({});
  discard();
}

void SequenceState::rewind(std::int64_t pages) {
  cut_back(pages);
  stored_.reset();
  engine_.executor.execute(Rewind{id_, pages});
}

StoredPages SequenceState::keep(Keep command, const Observer& observer) try {
  command.id = id_;
  StoredPages all = held_by_all(engine_.executor.execute(std::move(command), observer));
  stored_ = std::make_shared<Stored>();
  stored_->append(all);
  if (!all.found.empty() && std::ranges::count(all.found, false) == 0 && !stored_->reusable.back())
    observer.note("Its pages are stored, but not the model's state after them, so a part is read again.");
  cut_back(std::min(pages(), std::ranges::find(all.found, false) - all.found.begin()));
  engine_.executor.execute(Adopt{id_, pages(), all.context});
  return all;
} catch (...) {
  rewind(0);
  throw;
}

void SequenceState::grow(Grow command, const Observer& observer) try {
  cut_back(std::min(pages(), command.first));
  stored_->found.resize(command.first);
  command.id = id_;
  command.pages = pages();
  stored_->append(held_by_all(engine_.executor.execute(std::move(command), observer)));
} catch (...) {
  rewind(0);
  throw;
}

void SequenceState::reuse(std::span<const Token> tokens) {
  engine_.executor.execute(Reuse{id_, pages()});
  add_page(tokens);
  discard();
  size_ += kPageTokens;
}

void SequenceState::save(const Observer& observer) {
  engine_.executor.execute(Save{id_}, observer);
  save_state(observer);
}

// At the interval, and where its text leaves one that was stored, since a third may well leave it there too.
bool SequenceState::stores_state_after(std::int64_t pages) const {
  if (!has_state() || pages == 0 || !has_place(pages - 1)) return false;
  return pages % engine_.plan.state_pages == 0 ||
         (stored_->found[pages - 1] && has_place(pages) && !stored_->found[pages]);
}

void SequenceState::save_state(const Observer& observer) {
  const std::int64_t count = state_.pages();
  // Only ingested pages are those of its keys.
  if (!has_state() || count == 0 || !has_place(count - 1) ||
      std::ranges::count(inputs_.begin(), inputs_.begin() + count, nullptr) > 0)
    return;
  engine_.executor.execute(SaveState{id_, count, state_.sealed()}, observer);
}

// Ranks may have found different states, and then try again for the earliest of those.
void SequenceState::recall_state(const Observer& observer) {
  for (std::int64_t latest = pages();;) {
    const std::int64_t held = state_.pages();
    const StateSlots before = std::exchange(state_, {});  // A failure may leave anything there.
    std::set<std::int64_t> recalled;
    for (const Report& report :
         engine_.executor.execute(RecallState{id_, latest, held, before.sealed()}, observer)) {
      if (report.recalled) recalled.insert(*report.recalled);
    }
    latest = recalled.empty() ? latest : *recalled.begin();
    if (recalled.size() > 1) continue;
    state_ = before;
    return state_.hold(latest);
  }
}

void SequenceState::catch_up_state(const Observer& observer, std::int64_t& replayed) {
  if (!has_state() || state_.tokens() == size_) return;
  const auto replay = [&](const Rows& rows) {
    Forward command;
    add_rows(command, rows, state_.tokens());
    run_forward(engine_, std::move(command));
    state_.advance(state_.tokens() + std::ssize(rows.tokens));
  };
  if (state_.pages() < pages()) recall_state(observer);
  for (const std::int64_t first = state_.tokens(); state_.pages() < pages(); replayed += kPageTokens) {
    if (input(state_.pages()).empty())
      throw storage::DamageError("a state of this context cannot be computed again");
    observer.progress({Stage::kIngest, {}, state_.tokens() - first, size_ - first});
    replay({input(state_.pages())});
    if (stores_state_after(state_.pages())) save_state(observer);
  }
  if (!past_state_.empty()) replay({past_state_, Purpose::kScratch});
  past_state_.clear();
}

std::int64_t SequenceState::resume(const Observer& observer) {
  std::int64_t replayed = 0;
  repairing([&] { catch_up_state(observer, replayed); }, observer);
  return replayed;
}

void SequenceState::focus(std::vector<std::vector<std::int64_t>> hits) {
  focus_ = std::move(hits);
  selection_life_ = 0;
}

void SequenceState::add_rows(Forward& command, const Rows& rows, std::int64_t position) {
  const std::int64_t count = std::ssize(rows.tokens);
  std::vector<Token> text(rows.tokens.begin(), rows.tokens.end());
  if (engine_.encoder_cache) {
    std::ranges::copy(engine_.encoder_cache->show(text), std::back_inserter(command.picture_rows));
    std::erase_if(text, [](Token token) { return token < 0; });
  }
  require_tokens(engine_.config, text);
  if (!rows.decodes()) selection_life_ = 0;  // The selection is overwritten, even if the pass fails.
  for (std::int64_t done = 0; done < count; done += kPageTokens) {
    command.chunks.push_back({id_, position + done, std::min(count, kPageTokens),
                              reach_of(settings_, (position + done) / kPageTokens, rows.purpose),
                              selection_life_ > 0,
                              position < pages() * kPageTokens ? decltype(focus_)() : focus_, pages(),
                              state_.current(), state_.spare()});
    command.chunks.back().reach.selects_by_row = rows.drafted;
  }
  command.opens_pages = count > kPageTokens;
  command.tokens.insert(command.tokens.end(), rows.tokens.begin(), rows.tokens.end());
  command.until = std::max(command.until, rows.until);
  command.measures_mass |= rows.measures_mass;
}

void SequenceState::add_to(Forward& command, const Rows& rows) {
  Rows computed = rows;
  computed.tokens = rows.tokens.subspan(rows.recalled);
  add_rows(command, computed, size_ + rows.recalled);
  const std::int64_t count = std::ssize(rows.tokens);
  const bool whole_page = rows.purpose == Purpose::kIngest && count >= kPageTokens;
  tentative_ = {count, rows.decodes(), whole_page && rows.kept, rows.tokens.first(whole_page ? count : 0)};
  if (has_state() && count > 1 && !whole_page)
    tentative_.tokens.assign(rows.tokens.begin(), rows.tokens.end());
  if (std::ssize(shared_.tail) == kPageTokens)
    shared_.tail.resize(size_ % kPageTokens);  // Its seal has failed.
  if (count <= kPageTokens && can_share(rows.purpose)) tentative_.shareable = lasting(rows.tokens);
}

std::vector<float> SequenceState::forward(const Rows& rows) try {
  Forward command{.score_weights = {rows.score_weights.begin(), rows.score_weights.end()}};
  if (rows.score_groups != nullptr) command.score_groups = *rows.score_groups;
  add_to(command, rows);
  if (command.chunks.empty()) return {};  // All have been recalled.
  return run_forward(engine_, std::move(command));
} catch (...) {
  discard();
  throw;
}

void SequenceState::commit(std::int64_t count, const Observer& observer) {
  if (count < 0 || count > tentative_.count)
    throw std::invalid_argument("Context::commit needs no more tokens than the last forward pass had.");
  const Tentative rows = std::exchange(tentative_, {});
  if (count == 0) return;
  if (!rows.shareable.empty())
    shared_.tail.insert(shared_.tail.end(), rows.shareable.begin(), rows.shareable.begin() + count);
  if ((size_ + count) % kPageTokens != 0) {
    if (rows.decodes)
      selection_life_ = (selection_life_ > 0 ? selection_life_ : settings_.selection_life(pages())) - 1;
    size_ += count;
    if (count == rows.count) return state_.advance(size_);
    // The pass has left the state after all of its tokens, so those that count are computed again.
    if (has_state()) past_state_.assign(rows.tokens.begin(), rows.tokens.begin() + count);
    return;
  }
  // A stored text is likeliest to be left where it has left another, or near its end.
  if (pages() == 0 || found(pages() - 1) || !has_place(pages() + 1)) remember();
  for (std::int64_t page = 0; page * kPageTokens < count; ++page) {
    const std::optional<std::int64_t> open = count > kPageTokens ? std::optional(page) : std::nullopt;
    engine_.executor.execute(Seal{id_, pages(), rows.kept && has_place(pages()), open});
    add_page(rows.page.empty() ? rows.page : rows.page.subspan(page * kPageTokens, kPageTokens));
    size_ = pages() * kPageTokens;
  }
  state_.advance(size_);
  if (!stores_state_after(pages())) return;
  engine_.executor.execute(Save{id_}, observer);  // Which also finds a page that is not finite.
  save_state(observer);
}

void SequenceState::add_page(std::span<const Token> input) {
  if (std::ssize(shared_.keys) == pages() + 1) {
    const std::vector<Token> tokens = input.empty() ? shared_.tail : lasting(input);
    if (std::ssize(tokens) == kPageTokens)
      shared_.keys.push_back(
          storage::Hasher().add(shared_.keys.back()).add_bytes(std::as_bytes(std::span(tokens))).digest());
  }
  shared_.tail.clear();
  inputs_.push_back(input.empty() ? nullptr
                                  : std::make_shared<std::vector<Token>>(input.begin(), input.end()));
  selection_life_ = 0;  // The far blocks change with the page.
}

std::vector<float> SequenceState::compute(const Rows& rows, const Observer& observer) {
  resume(observer);
  std::vector<float> measured;
  repairing([&] { measured = forward(rows); }, observer);
  return measured;
}

void SequenceState::repairing(const std::function<void()>& work, const Observer& observer) {
  std::set<std::int64_t> repaired;
  const auto can_repair = [&](std::optional<std::int64_t> page) {
    return page && *page < pages() && inputs_[*page] && !repaired.contains(*page);
  };
  // A repair may meet damage in its turn. Each round mends a page or finds an earlier one, so this ends.
  for (std::optional<std::int64_t> page;;) {
    try {
      if (!page) return work();
      recompute(*page, observer);
      repaired.insert(*page);
    } catch (const storage::DamageError&) {
      const std::optional<std::int64_t> found = first_damaged(observer);
      if (found == page || !can_repair(found)) throw;
      page = found;
      continue;
    }
    observer.progress({Stage::kRepair, {}, std::ssize(repaired) * kPageTokens, 0});
    page = first_damaged(observer);
    // Any that is left and cannot be mended is an error only if the rows need it.
    if (can_repair(page)) continue;
    page.reset();
    save(observer);
  }
}

// A page is computed from those before it, so the earliest is repaired first.
std::optional<std::int64_t> SequenceState::first_damaged(const Observer& observer) {
  std::optional<std::int64_t> first;
  for (const Report& report : engine_.executor.execute(Inspect{id_}, observer)) {
    if (report.damaged && (!first || report.damaged < first)) first = report.damaged;
  }
  return first;
}

void SequenceState::recompute(std::int64_t page, const Observer& observer) {
  SequenceState before(*this);
  before.cut_back(page);
  std::int64_t replayed = 0;
  before.catch_up_state({.warn = observer.warn}, replayed);
  before.forward({input(page)});
  engine_.executor.execute(Mend{id_, page, before.id_});
}

}  // namespace longreach::executor
