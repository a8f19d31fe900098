#include "engine/api/generate.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "engine/executor/engine_impl.h"

namespace longreach {
namespace {

// Carries the caller's exception past the scheduler, which would take it for the failure of one request.
struct Cancelled {
  std::exception_ptr cause;
};

EngineRequest request_on(const Transcript& transcript, Query query) {
  EngineRequest request = plain_request(transcript, query.probe.tokens, transcript.answer_limit(query.probe));
  request.prompt = {std::shared_ptr<void>(), &transcript};  // The caller keeps it.
  request.ingested = transcript.tokens();
  request.query = std::move(query);
  return request;
}

}  // namespace

Answers::Impl::Impl(Engine& engine, Retriever* retriever, std::size_t count,
                    std::function<OfflineRequest(std::size_t)> make)
    : count_(count),
      make_(std::move(make)),
      with_{engine, retriever},
      scheduler_(with_, {engine.batch(), 0, engine.batch() * engine.impl().plan.batch_pages}) {}

void Answers::Impl::step() try { scheduler_.step(); } catch (const Cancelled& cancelled) {
  std::rethrow_exception(cancelled.cause);
}

void Answers::Impl::next(Answer& answer, const OnText& on_text, const Observer& observer) try {
  if (made_ == count_ && pending_.empty()) throw std::invalid_argument("There are no more answers.");
  with_.observer = observer;
  with_.observer.progress = [&observer](const Progress& progress) {
    try {
      observer.progress(progress);
    } catch (...) {
      throw Cancelled{std::current_exception()};  // NOLINT(hicpp-exception-baseclass)
    }
  };
  for (bool begun = false;; step()) {
    if (made_ < count_ && (pending_.empty() || scheduler_.wants_more())) {
      auto [request, known] = make_(made_++);
      request.reserve(with_.engine.impl().model);
      pending_.push_back({std::make_shared<OutputQueue>(1), std::move(known)});
      request.warn = [&held = pending_.back().warnings](std::string_view warning) {
        held.emplace_back(warning);
      };
      std::list<RequestState> one;
      one.emplace_back(with_, std::move(request), 0, pending_.back().output);
      scheduler_.add(one);
    }
    if (!std::exchange(begun, true)) answer = std::move(pending_.front().answer);
    for (const std::string& warning : std::exchange(pending_.front().warnings, {})) observer.warn(warning);
    for (Update& update : pending_.front().output->collect({})) {
      answer.text += update.text;
      answer.reasoning += update.reasoning;
      if (!update.reasoning.empty()) observer.reasoning(update.reasoning);
      if (!update.text.empty()) on_text(update.text);
      if (!update.finish) continue;
      answer.complete = update.finish == Finish::kStop;
      answer.generated_tokens = pending_.front().output->usage().generated_tokens - (answer.complete ? 1 : 0);
      if (update.finish == Finish::kRepetition) answer.limit = AnswerLimit::kLoop;
      for (Excerpt& source : update.sources.value_or(std::vector<Excerpt>()))
        answer.sources.push_back(as_source(std::move(source)));
      answer.support = update.support;
      answer.doubtful = update.doubtful;
      answer.heat = std::move(update.heat);
      answer.spread_thin = update.spread_thin;
      return pending_.pop_front();
    }
  }
} catch (...) {
  made_ = count_;
  pending_.clear();
  scheduler_.fail_all(std::current_exception());
  throw;
}

Answers::Answers(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Answers::Answers(Answers&&) noexcept = default;

Answers::~Answers() = default;

Answer Answers::next(const OnText& on_text, const Observer& observer) {
  Answer answer;
  impl_->next(answer, on_text, observer);
  return answer;
}

void require_sensible(const ReaderOptions& options) {
  std::ignore = Sampler(options.sampling);
  if (options.sampling.max_tokens < 1) throw std::invalid_argument("--max-tokens must be 1 or more.");
  if (options.reread && *options.reread != 0 && *options.reread < kLeastReread) {
    throw std::invalid_argument(
        fmt::format("--reread must be 0, to turn it off, or at least {} tokens.", kLeastReread));
  }
}

void require_fitting_reread(const Engine& engine, const ReaderOptions& options, std::int64_t tokens) {
  const std::int64_t trained = *engine.attention().trained_length;
  if (!options.reread || std::min(*options.reread, tokens) < trained) return;
  throw std::invalid_argument(
      fmt::format("--reread {} does not fit in the trained length of {} tokens.\nTry --reread {}.",
                  *options.reread, trained, trained / 2));
}

EngineRequest plain_request(const Transcript& transcript, std::vector<Token> prompt,
                            std::int64_t max_tokens) {
  const ReaderOptions& options = transcript.options;
  EngineRequest request{.params = {.sampling = options.sampling, .split_reasoning = true},
                        .suffix = std::move(prompt),
                        .attention = AttentionMode::kDense,
                        .ends_loops = !options.allow_loops && !options.sampling.endless};
  request.reasoning = reasoning_after(transcript.model, request.suffix);
  request.params.sampling.max_tokens = max_tokens;
  // The checkpoint's would penalise every word that an answer copies from the text.
  request.params.sampling.repetition_penalty = options.sampling.repetition_penalty.value_or(1);
  return request;
}

OfflineRequest offline_request(const Transcript& transcript, Query query, Engine& engine, const Context& text,
                               RereadWhen when) {
  EngineRequest request = request_on(transcript, std::move(query));
  request.prefix = &text;
  const std::int64_t tokens = request.ingested + std::ssize(request.suffix);
  if (!request.query->searched.empty())
    request.reread = plan_retrieval(engine, transcript.options, when, tokens);
  Answer answer{.context_tokens = tokens,
                .limit = transcript.limit_behind(request.params.sampling.max_tokens)};
  return {std::move(request), std::move(answer)};
}

std::int64_t scratch_tokens(const Transcript& transcript, Query query) {
  EngineRequest request = request_on(transcript, std::move(query));
  request.reread = reread_budget(transcript.model.config, transcript.options.reread);
  return request.prefill_tokens(transcript.model) + request.params.sampling.max_tokens;
}

std::int64_t tokens_needed(const Model& model, const ReaderOptions& options, std::int64_t text_tokens) {
  constexpr std::int64_t kTemplateTokens = 1024;
  const models::DecoderConfig& config = model.impl().config;
  const std::int64_t framing = kTemplateTokens + 2 * std::ssize(model.tokenize(options.system.value_or("")));
  return text_tokens +
         retrieval_tokens(config, reread_budget(config, options.reread), text_tokens, {}, framing) +
         std::min(options.sampling.max_tokens, kLongestAnswer);
}

}  // namespace longreach
