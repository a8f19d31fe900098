#include "engine/scheduler/request_state.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/executor/engine_impl.h"

namespace longreach {
namespace {

// With what malloc adds to a block.
template <class Items>
std::int64_t block_bytes(const Items& items) {
  constexpr std::size_t kOverhead = 16;
  return static_cast<std::int64_t>(items.empty() ? 0 : items.capacity() * sizeof items[0] + kOverhead);
}

// The text of whole pages alone, so that requests which differ only after those are one context in the store.
Input input_of(const Model::Impl& model, const EngineRequest& request) {
  const Prompt& prompt = *request.prompt;
  const std::int64_t tokens = request.reservation.text_pages * kTokensPerPage;
  const Extent text = widen_to_characters(prompt.text, {0, prompt.encoding.offsets[tokens]});
  Input input{.model = model.files.name(),
              .parts = {{kPromptRole, "request", 1, without_placeholders(prompt.text.substr(0, text.end))}},
              .salt = request.params.cache_salt,
              .transient = !request.params.store};
  for (const SharedPicture& picture : model.images.pictures_in(request.text().first(tokens)))
    input.parts.push_back({kImageRole, "request", 1, *picture->file});
  return input;
}

}  // namespace

std::int64_t ScoredToken::heap_bytes() const { return block_bytes(likeliest); }

std::int64_t Update::heap_bytes() const {
  std::int64_t bytes = block_bytes(text) + block_bytes(reasoning) + block_bytes(tokens) + block_bytes(heat);
  for (const ScoredToken& token : tokens) bytes += token.heap_bytes();
  if (!sources) return bytes;
  for (const Excerpt& source : *sources) bytes += block_bytes(source.text);
  return bytes + block_bytes(*sources);
}

RequestState::RequestState(SchedulerDependencies& with, EngineRequest request, std::int64_t first_choice,
                           std::shared_ptr<OutputQueue> output)
    : with_(with),
      model_(with.engine.impl().model),
      request_(std::move(request)),
      first_choice_(first_choice),
      output_(std::move(output)),
      pending_(request_.suffix) {}

bool RequestState::busy(std::chrono::milliseconds patience) const {
  return background_.valid() && background_.wait_for(patience) != std::future_status::ready;
}

std::int64_t RequestState::backlog() const {
  if (request_.job) return request_.job->backlog();
  const std::int64_t unread = phase_ == Phase::kNew      ? request_.ingested
                              : phase_ == Phase::kIngest ? request_.ingested - context_->size()
                                                         : 0;
  return unread +
         (phase_ < Phase::kPrefill && request_.rereads() ? request_.retrieval->tokens : std::ssize(pending_));
}

std::int64_t RequestState::pages_in_common(const RequestState& other) const {
  if (phase_ != Phase::kIngest || !with_.engine.impl().plan.keeps) return 0;
  if (!request_.params.store || request_.params.cache_salt != other.request_.params.cache_salt) return 0;
  const std::span<const Token> own = request_.text();
  const std::span<const Token> others = other.request_.text();
  return (std::ranges::mismatch(own, others).in1 - own.begin()) / kTokensPerPage;
}

bool RequestState::will_read_for(const RequestState& other) const {
  const std::int64_t pages = pages_in_common(other);
  return pages > 0 && pages > context_->size() / kTokensPerPage;
}

void RequestState::share_with(const RequestState& other) {
  if (pages_in_common(other) > 0) context_->save(with_.observer);
}

void RequestState::count(const Usage& usage) {
  output_->count(usage);
  OutputQueue::add_to(with_.stats.usage, usage);
}

Observer RequestState::own_observer() const {
  Observer observer = with_.observer;
  if (request_.warn) observer.warn = request_.warn;
  return observer;
}

void RequestState::in_background(std::function<void()> work) {
  if (!with_.serves) return work();
  background_ = std::async(std::launch::async, [this, work = std::move(work)] {
    try {
      work();
    } catch (...) {
      fail(std::current_exception());
    }
  });
}

// Named documents have no pages, and their owner keeps their text. So the store has them as a digest.
void RequestState::keep_index() {
  std::vector<storage::RowsShape> rows = request_.index->stored_rows(0);
  if (rows.empty()) return;
  storage::Hasher digest;
  for (const storage::RowsShape& shape : rows) digest.add(shape.id.image, shape.id.variant);
  Context context(with_.engine);
  keep_rows(context, std::move(rows));
  keep_without_pages(
      context,
      {.model = model_.files.name(),
       .parts = {{kPromptRole, "index of files", 1, fmt::format("{:016x}", digest.digest().low)}},
       .salt = request_.params.cache_salt},
      with_.observer);
}

void RequestState::make_context(std::optional<AttentionMode> attention) {
  context_ = std::make_unique<Context>(with_.engine, attention);
  if (request_.shares) share_pages(*context_, {request_.params.cache_salt, request_.params.store});
}

void RequestState::open() {
  if (!request_.params.documents.empty() && request_.params.store) keep_index();
  if (request_.job) {
    phase_ = Phase::kEncode;
    return;
  }
  count({.prompt_tokens = request_.ingested + std::ssize(request_.suffix)});
  if (request_.prefix != nullptr) {
    if (!request_.retrieval) context_ = std::make_unique<Context>(*request_.prefix);
    return end_ingest();
  }
  make_context(request_.attention);
  phase_ = Phase::kIngest;
  const std::span<const Token> pages = request_.text().first(reservation().text_pages * kTokensPerPage);
  if (!pages.empty()) {
    if (request_.index) keep_rows(*context_, request_.index->stored_rows(request_.ingested));
    if (const auto kept = context_->revise(pages, input_of(model_, request_), {}, with_.observer))
      count({.cached_tokens = context_->catch_up(pages.first(kept->found_tokens), with_.observer)});
  }
  if (context_->size() == request_.ingested) end_ingest();
}

void RequestState::end_ingest() {
  if (reservation().text_pages > 0) context_->save(with_.observer);
  if (context_) remember_tail(*context_);
  phase_ = request_.retrieval ? Phase::kRetrieve : Phase::kPrefill;
}

void RequestState::advance() {
  if (phase_ == Phase::kEncode) {
    request_.job->step();
    if (request_.job->backlog() > 0) return;
    phase_ = Phase::kDecode;
    post(started_++, {.finish = Finish::kStop});
  } else if (phase_ == Phase::kIngest) {
    const std::int64_t before = context_->size();
    const std::int64_t cached = context_->read_chunk(request_.text(), with_.observer);
    count({.cached_tokens = cached});
    with_.stats.computed_tokens += context_->size() - before - cached;
    if (context_->size() == request_.ingested) end_ingest();
  } else if (phase_ == Phase::kPrefill) {
    prefill();
  } else if (!search_) {
    search_ =
        request_.index->search(*request_.query, *request_.retrieval,
                               request_.prefix != nullptr ? *request_.prefix : *context_, with_.observer);
    if (request_.rereads()) context_.reset();
  } else if (search_->next() == Search::Next::kAdvance) {
    search_->advance(own_observer());
  }
}

void RequestState::settle() {
  if (phase_ == Phase::kRetrieve && search_) {
    if (search_->next() == Search::Next::kScan) {
      in_background([this] { search_->scan(); });
    } else if (search_->next() == Search::Next::kDone) {
      end_retrieval();
    }
  }
  if (phase_ == Phase::kPrefill) skip_recent();
  if (phase_ == Phase::kDecode) start_choices();
}

void RequestState::end_retrieval() {
  const Findings& found = search_->findings();
  phase_ = Phase::kPrefill;
  if (request_.retrieval->use == Retrieval::Use::kRestate && found.relevant) {
    pending_ = request_.suffix =
        request_.query->restating(model_, *request_.prompt, found.reading, found.quote);
    pending_is_prompt_ = false;
  }
  if (!request_.rereads()) {
    if (!context_) context_ = std::make_unique<Context>(*request_.prefix);
    if (request_.retrieval->use != Retrieval::Use::kFocus) return;
    std::vector<std::int64_t> hits = found.hits;
    std::erase_if(hits, [&](std::int64_t hit) { return hit >= context_->size(); });
    return context_->focus(hits);
  }
  pending_ = request_.suffix =
      request_.query->short_prompt(model_, *request_.prompt, found.reading, found.quote);
  pending_is_prompt_ = false;
  if (!request_.continues_text) request_.reasoning = reasoning_after(model_, pending_);
  if (const std::int64_t trained = with_.engine.impl().plan.settings.trained_length;
      std::ssize(pending_) > trained) {
    own_observer().warn(
        fmt::format("The question and its passages take {} tokens, past the trained length of {}. A shorter "
                    "question or a smaller --reread gives a surer answer.",
                    pending_.size(), trained));
  }
  make_context(AttentionMode::kDense);
}

// Before each step, since another request may just have computed them. The last token is needed for its
// logits.
void RequestState::skip_recent() {
  if (request_.scores_prompt()) return;
  const std::int64_t tokens =
      extend_from_recent(*context_, pending_.first(pending_.size() - 1), with_.observer);
  pending_ = pending_.subspan(tokens);
  if (pending_is_prompt_) count({.cached_tokens = tokens});
}

// Any chunk but the last, or one whose every token is scored.
void RequestState::prefill() {
  const std::int64_t count = std::min(std::ssize(pending_), context_->chunk_limit());
  const std::vector<Token>& all = request_.suffix;
  const auto score = [&](std::span<const float> logits) {
    scores_.reserve(all.size());
    if (scores_.empty()) scores_.push_back({{all.front(), NAN}});
    if (scores_.size() == all.size()) return logits_.assign(logits.begin(), logits.end());
    scores_.push_back(score_token(logits, all[scores_.size()], *request_.params.alternatives));
    const std::int64_t bytes = static_cast<std::int64_t>(sizeof(ScoredToken)) + scores_.back().heap_bytes();
    score_bytes_ += bytes;
    output_->count_unposted(bytes);
  };
  const Context::Chunk chunk{context_.get(), pending_.first(count), request_.scores_prompt() ? count : 0,
                             score};
  Context::forward({&chunk, 1}, with_.observer);
  prefilled(count);
}

void RequestState::prefilled(std::int64_t tokens) {
  context_->commit(tokens);
  with_.stats.computed_tokens += tokens;
  pending_ = pending_.subspan(tokens);
  if (pending_.empty()) phase_ = Phase::kDecode;
}

std::vector<Context::Chunk> RequestState::chunks(std::int64_t answers, std::int64_t rows) {
  std::vector<Context::Chunk> chunks;
  if (phase_ == Phase::kRetrieve && search_ && search_->next() == Search::Next::kForward)
    chunks.push_back(search_->chunk());
  if (phase_ == Phase::kPrefill && !request_.scores_prompt() &&
      std::ssize(pending_) <= context_->chunk_limit()) {
    chunks.push_back({context_.get(), pending_, 1, [this](std::span<const float> logits) {
                        logits_.assign(logits.begin(), logits.end());
                        prefilled(std::ssize(pending_));
                      }});
  }
  for (Choice& choice : choices_) {
    choice.rows.resize(choice.picks);
    if (answers > 0 && choice.picks == 1) add_draft(choice, answers, rows);
    chunks.push_back(
        {.context = choice.context.get(),
         .tokens = choice.rows,
         .scored = std::ssize(choice.rows) - choice.picks + 1,
         .on_logits = [&](std::span<const float> logits) { take(choice, choice.generation.pick(logits)); },
         .drafted = choice.rows.size() > 1});
    if (!choice.generation.suits_likeliest()) continue;
    chunks.back().on_likeliest = [&](const Likeliest& likeliest) {
      std::optional<Update> update =
          choice.generation.suits_likeliest() ? choice.generation.pick(likeliest) : std::nullopt;
      if (!update) return false;
      take(choice, std::move(*update));
      return true;
    };
  }
  return chunks;
}

void RequestState::add_draft(Choice& choice, std::int64_t answers, std::int64_t rows) {
  const std::int64_t unwritten = request_.params.sampling.max_tokens - std::ssize(choice.lookup.answer());
  const std::int64_t most =
      std::min({choice.context->draft_limit(), unwritten - 1, (kTokensPerPage - rows) / answers});
  const DraftCosts costs = draft_costs(with_.engine, choice.context->size(), answers, rows);
  Draft draft = choice.lookup.draft(most);
  // A weak match is no better than the model's guess.
  constexpr double kSureLookup = 0.5;
  if (with_.engine.impl().draft && answers == 1 && most > 0 &&
      (draft.tokens.empty() || draft.chances.front() < kSureLookup)) {
    if (!with_.drafter) with_.drafter.emplace(with_.engine);
    if (Draft made = with_.drafter->draft(choice.lookup, most, costs); !made.tokens.empty())
      draft = std::move(made);
  }
  const std::int64_t count = worth_checking(draft.chances, costs);
  choice.rows.insert(choice.rows.end(), draft.tokens.begin(), draft.tokens.begin() + count);
  with_.stats.drafted_tokens += count;
}

// While the picks follow the draft, the pass has the logits of the next one too.
void RequestState::take(Choice& choice, Update update) {
  const Token token = choice.generation.token();
  if (with_.engine.impl().plan.draft_tokens > 0) choice.lookup.push(token);
  if (!choice.generation.over() && choice.picks < std::ssize(choice.rows) &&
      choice.rows[choice.picks] == token) {
    ++choice.picks;
    ++with_.stats.accepted_tokens;
  } else {
    choice.context->commit(choice.picks);
    choice.rows = {token};
    choice.picks = 1;
  }
  count({.generated_tokens = 1});
  post(choice.index, std::move(update), &choice.generation);
}

// The first choice ends with what the search found, and with how well that supports it.
void RequestState::post(std::int64_t choice, Update update, const Generation* generation) {
  update.choice = first_choice_ + choice;
  if (!update.finish && update.text.empty() && update.reasoning.empty() && update.tokens.empty()) return;
  if (!update.finish || choice > 0 || !search_) return output_->post(std::move(update));
  std::string answer = generation != nullptr ? generation->answer() : "";
  std::vector<float> odds = generation != nullptr ? generation->log_probabilities() : std::vector<float>();
  in_background(
      [this, update = std::move(update), answer = std::move(answer), odds = std::move(odds)]() mutable {
        const Findings& found = search_->findings();
        update.heat = found.heat;
        update.spread_thin = found.spread_thin;
        if (request_.retrieval->use != Retrieval::Use::kFocus) update.sources.emplace();
        for (const Passage& passage : found.passages)
          update.sources->emplace_back(request_.prompt->excerpt(passage.extent)).score = passage.score;
        const bool cut_off = update.finish != Finish::kStop && is_blank(answer);
        const Verdict verdict = cut_off ? Verdict() : search_->check(answer, odds);
        update.support = verdict.support;
        update.doubtful = verdict.doubtful;
        if (verdict.used) (*update.sources)[*verdict.used].used = true;
        output_->post(std::move(update));
      });
}

// The last choice takes the scores, and the others get copies.
void RequestState::echo(std::int64_t choice) {
  if (!request_.params.echo) return;
  const bool last = choice + 1 == request_.params.choices;
  if (last) output_->count_unposted(-score_bytes_);
  post(choice, {.text = without_placeholders(request_.prompt->text).substr(request_.opening_bytes),
                .tokens = last ? std::move(scores_) : scores_});
}

// An answer may quote what the user gave, of all that the model reads. Old answers are left out, or one loop
// would excuse the next.
std::optional<LoopDetector> RequestState::loop_detector() const {
  const Request& params = request_.params;
  // The rows of a table in JSON are much alike, and half of it is no use.
  if (!params.ends_loops || params.sampling.endless || params.sampling.grammar) return std::nullopt;
  const Prompt& prompt = *request_.prompt;
  std::vector<std::string_view> quotable;
  if (request_.query) quotable.emplace_back(request_.query->question);
  std::vector<Extent> read = request_.rereads() ? std::vector<Extent>() : prompt.extents;
  for (const Passage& passage : request_.rereads() ? search_->findings().passages : std::vector<Passage>())
    read.push_back(passage.extent);
  for (const Extent& extent : read) {
    if (extent.begin == extent.end) continue;
    const Span& span = prompt.span_at(extent.begin);
    if (span.kind != Span::Kind::kTurn || span.starts_step) quotable.push_back(extent.of(prompt.text));
  }
  return LoopDetector(std::move(quotable));
}

void RequestState::start_choices() {
  const Request& params = request_.params;
  if (started_ == 0) remember_tail(*context_);
  for (;;) {
    choices_.remove_if([](const Choice& choice) {
      if (choice.generation.over()) remember_tail(*choice.context);  // For the next turn.
      return choice.generation.over();
    });
    const bool last = started_ + 1 == params.choices;
    // A request with room for one context takes the spare one that the engine plans for.
    const bool fits = choices_.empty() || std::ssize(choices_) + (last ? 1 : 2) <= reservation().contexts;
    if (started_ == params.choices || !fits) return;
    const std::int64_t index = started_++;
    echo(index);
    if (params.sampling.max_tokens == 0) {
      post(index, {.finish = Finish::kLength});
      continue;
    }
    Choice& choice = choices_.emplace_back(Choice{
        index, last ? std::move(context_) : std::make_unique<Context>(*context_),
        Generation(model_, request_, index, loop_detector()),
        PromptLookup(request_.rereads() ? std::span<const Token>() : request_.text(), request_.suffix)});
    if (!request_.rereads()) choice.generation.note_prompt(request_.text());
    choice.generation.note_prompt(request_.suffix);
    take(choice, choice.generation.pick(logits_));
    if (last) logits_ = std::vector<float>();
  }
}

void RequestState::stop() noexcept {
  try {
    if (phase_ == Phase::kIngest && request_.ingested > 0) context_->save(with_.observer);
  } catch (const std::exception& error) {
    with_.observer.warn(error.what());
  }
  background_ = {};
  search_.reset();
  choices_.clear();
  context_.reset();
}

}  // namespace longreach
