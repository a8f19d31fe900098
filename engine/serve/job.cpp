#include "engine/serve/job.h"

#include <algorithm>
#include <cmath>

#include "engine/prompt/encode.h"
#include "engine/vision/marks.h"

namespace longreach::serve {
namespace {

using kernels::kPageTokens;

// The text of whole pages alone, so that requests which differ only after those are one context in the store.
std::optional<Input> input_of(const Model::Parts& model, const Task& task) {
  if (task.room.text_pages == 0) return std::nullopt;
  const std::int64_t tokens = task.room.text_pages * kPageTokens;
  const Extent text = widen_to_characters(task.text, {0, task.encoding.offsets[tokens]});
  Input input{.model = model.files.name(),
              .parts = {{kPromptRole, "request", 1, without_marks(task.text.substr(0, text.end))}},
              .salt = task.request.cache_salt,
              .transient = !task.request.store};
  for (const SharedPicture& picture :
       model.gallery.pictures_in(std::span(task.encoding.tokens).first(tokens)))
    input.parts.push_back({kImageRole, "request", 1, *picture->file});
  return input;
}

}  // namespace

Job::Job(Workshop& workshop, Task task, std::int64_t first_choice, std::shared_ptr<Mailbox> mailbox)
    : workshop_(workshop),
      task_(std::move(task)),
      first_choice_(first_choice),
      mailbox_(std::move(mailbox)),
      pending_(std::span(task_.encoding.tokens).subspan(task_.ingested)) {}

std::int64_t Job::backlog() const {
  const std::int64_t unread = phase_ == Phase::kNew       ? task_.ingested
                              : phase_ == Phase::kReading ? task_.ingested - context_->size()
                                                          : 0;
  return unread + (phase_ < Phase::kPrompting && task_.reread > 0 ? task_.reread : std::ssize(pending_));
}

std::int64_t Job::pages_in_common(const Job& other) const {
  if (phase_ != Phase::kReading || !workshop_.engine.parts().plan.keeps) return 0;
  if (!task_.request.store || task_.request.cache_salt != other.task_.request.cache_salt) return 0;
  const std::span<const Token> own = text();
  const std::span<const Token> others = other.text();
  return (std::ranges::mismatch(own, others).in1 - own.begin()) / kPageTokens;
}

bool Job::will_read_for(const Job& other) const {
  const std::int64_t pages = pages_in_common(other);
  return pages > 0 && pages > context_->size() / kPageTokens;
}

void Job::share_with(const Job& other) {
  if (pages_in_common(other) > 0) context_->save(workshop_.observer);
}

void Job::count(const Usage& usage) {
  mailbox_->count(usage);
  Mailbox::add_to(workshop_.stats.usage, usage);
}

void Job::open() {
  context_ = std::make_unique<Context>(workshop_.engine);
  phase_ = Phase::kReading;
  count({.prompt_tokens = task_.tokens()});
  const std::span<const Token> pages = text().first(room().text_pages * kPageTokens);
  if (!pages.empty()) {
    if (const auto kept = context_->revise(pages, input_of(workshop_.model, task_), {}, workshop_.observer))
      count({.cached_tokens = context_->catch_up(pages.first(kept->found_tokens), workshop_.observer)});
  }
  if (context_->size() == task_.ingested) end_reading();
}

void Job::end_reading() {
  if (room().text_pages > 0) context_->save(workshop_.observer);
  phase_ = task_.outline ? Phase::kSearching : Phase::kPrompting;
}

void Job::advance() {
  if (phase_ == Phase::kSearching) return search();
  if (phase_ == Phase::kPrompting) return prompt();
  const std::int64_t before = context_->size();
  const std::int64_t cached = context_->read_page(text(), workshop_.observer);
  count({.cached_tokens = cached});
  workshop_.stats.computed_tokens += context_->size() - before - cached;
  if (context_->size() == task_.ingested) end_reading();
}

void Job::search() {
  const Outline& outline = *task_.outline;
  const PromptMap map = task_.map();
  const bool picks = task_.reread > 0 && !outline.keeps_its_pictures;
  if (picks && workshop_.answerer.picker().look_at_next(map, outline.attached, workshop_.observer)) return;
  const auto attached = picks ? std::optional<std::span<const Extent>>(outline.attached) : std::nullopt;
  const Findings found =
      workshop_.answerer.search(map, *context_, outline.topic, outline.probe, attached, workshop_.observer);
  phase_ = Phase::kPrompting;
  if (task_.reread == 0) {
    std::vector<std::int64_t> places = found.places;
    std::erase_if(places, [&](std::int64_t place) { return place >= context_->size(); });
    return context_->focus(places);
  }
  const Rereading rereading = choose_rereading(map, found, task_.reread, outline.follows_up);
  sources_.emplace();
  for (const Extent& passage : rereading.passages) sources_->push_back(outline.excerpt(task_.text, passage));
  pending_ = short_prompt_ =
      encode_prompt(workshop_.model, outline.reread(workshop_.model, task_.text, rereading)).tokens;
  context_.reset();
  context_ = std::make_unique<Context>(workshop_.engine, AttentionMode::kDense);
}

void Job::prompt() {
  const std::span<const Token> tokens =
      pending_.first(std::min(std::ssize(pending_), kPageTokens - context_->size() % kPageTokens));
  if (task_.scores_prompt()) {
    score(tokens);
  } else {
    const std::span<const float> logits = context_->extend(tokens, workshop_.observer);
    logits_.assign(logits.begin(), logits.end());
  }
  workshop_.stats.computed_tokens += std::ssize(tokens);
  pending_ = pending_.subspan(tokens.size());
  if (!pending_.empty()) return;
  phase_ = Phase::kDecoding;
  settle();
}

void Job::score(std::span<const Token> tokens) {
  const std::vector<Token>& all = task_.encoding.tokens;
  scores_.reserve(all.size());
  if (scores_.empty()) scores_.push_back({{all.front(), NAN}});
  context_->predict(tokens, [&](std::span<const float> logits) {
    if (scores_.size() == all.size()) return logits_.assign(logits.begin(), logits.end());
    scores_.push_back(score_token(logits, all[scores_.size()], *task_.request.alternatives));
    const std::int64_t bytes = static_cast<std::int64_t>(sizeof(ScoredToken)) + scores_.back().heap_bytes();
    score_bytes_ += bytes;
    mailbox_->count_unposted(bytes);
  });
}

void Job::add_moves(std::vector<Context::Move>& moves) {
  for (Choice& choice : choices_)
    moves.push_back({&choice.context(), choice.token(), std::bind_front(&Job::take, this, std::ref(choice))});
}

void Job::take(Choice& choice, std::span<const float> logits) {
  count({.generated_tokens = 1});
  post(choice.take(logits));
}

void Job::post(Update update) {
  if (update.finish && update.choice == first_choice_) update.sources = std::move(sources_);
  if (!update.text.empty() || !update.tokens.empty() || update.finish) mailbox_->post(std::move(update));
}

// The last choice takes the scores, and the others get copies.
void Job::echo(std::int64_t choice) {
  if (!task_.request.echo) return;
  const bool last = choice + 1 == task_.request.choices;
  if (last) mailbox_->count_unposted(-score_bytes_);
  post({first_choice_ + choice, without_marks(task_.text).substr(task_.opening_bytes),
        last ? std::move(scores_) : scores_});
}

void Job::settle() {
  const Request& request = task_.request;
  for (;;) {
    choices_.remove_if(std::mem_fn(&Choice::over));
    const bool last = started_ + 1 == request.choices;
    // A job with room for one context takes the spare one that the engine plans for.
    const bool fits = choices_.empty() || std::ssize(choices_) + (last ? 1 : 2) <= room().contexts;
    if (started_ == request.choices || !fits) return;
    const std::int64_t index = first_choice_ + started_;
    SamplingOptions sampling = request.sampling;
    sampling.seed += started_;
    echo(started_++);
    if (sampling.max_tokens == 0) {
      post({.choice = index, .finish = Finish::kLength});
      continue;
    }
    auto context = last ? std::move(context_) : std::make_unique<Context>(*context_);
    take(choices_.emplace_back(workshop_.model, request, sampling, index, std::move(context), seen_prompt()),
         logits_);
  }
}

void Job::stop() noexcept {
  try {
    if (phase_ == Phase::kReading) context_->save(workshop_.observer);
  } catch (const std::exception& error) {
    workshop_.observer.warn(error.what());
  }
  choices_.clear();
  context_.reset();
}

}  // namespace longreach::serve
