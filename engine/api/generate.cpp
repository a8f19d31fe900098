#include "engine/api/generate.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "engine/api/map_reduce.h"
#include "engine/executor/engine_impl.h"
#include "engine/grammar/instruction.h"

namespace longreach {
namespace {

// Carries the caller's exception past the scheduler, which would take it for the failure of one request.
struct Cancelled {
  std::exception_ptr cause;
};

EngineRequest request_on(const Transcript& transcript, Query query) {
  instruct(query, transcript.options.sampling);
  const Question asked = transcript.options.sampling.grammar
                             ? frame_question(transcript.model, query.frame, query.question)
                             : query.probe;
  EngineRequest request =
      plain_request(transcript.model, transcript.options, asked.tokens, transcript.answer_limit(asked));
  request.prompt = {std::shared_ptr<void>(), &transcript};  // The caller keeps it.
  request.ingested = transcript.tokens();
  request.query = std::move(query);
  return request;
}

class LocalRunner final : public Runner {
 public:
  explicit LocalRunner(Engine& engine)
      : with_{engine},
        scheduler_(with_, {engine.batch(), 0, engine.batch() * engine.impl().plan.batch_pages}) {}

  bool wants_more(std::size_t /*pending*/) const override { return scheduler_.wants_more(); }

  void submit(EngineRequest request, std::shared_ptr<OutputQueue> output) override {
    request.reserve(with_.engine.impl().model);
    std::list<RequestState> one;
    one.emplace_back(with_, std::move(request), 0, std::move(output));
    scheduler_.add(one);
  }

  std::vector<Update> work(OutputQueue& awaited, const Observer& observer) override try {
    if (std::vector<Update> ready = awaited.collect({}); !ready.empty()) return ready;
    with_.observer = observer;
    with_.observer.progress = [&observer](const Progress& progress) {
      try {
        observer.progress(progress);
      } catch (...) {
        throw Cancelled{std::current_exception()};  // NOLINT(hicpp-exception-baseclass)
      }
    };
    scheduler_.step();
    return {};
  } catch (const Cancelled& cancelled) {
    std::rethrow_exception(cancelled.cause);
  }

  void fail_all(const std::exception_ptr& failure) override { scheduler_.fail_all(failure); }

 private:
  SchedulerDependencies with_;
  Scheduler scheduler_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(Engine& engine) { return std::make_unique<LocalRunner>(engine); }

void Answers::Impl::submit_next() {
  auto [request, known, survey] = make_(made_++);
  Pending& pending =
      pending_.emplace_back(Pending{std::make_shared<OutputQueue>(1), std::move(known), std::move(survey)});
  if (pending.survey) return;
  request.warn = [&held = pending.warnings](std::string_view warning) { held.emplace_back(warning); };
  runner_->submit(std::move(request), pending.output);
}

bool Answers::Impl::take(Update update, Answer& answer) const {
  if (!update.finish) return false;
  answer.complete = update.finish == Finish::kStop;
  answer.generated_tokens = pending_.front().output->usage().generated_tokens - (answer.complete ? 1 : 0);
  if (update.finish == Finish::kRepetition) answer.limit = AnswerLimit::kLoop;
  for (Excerpt& source : update.sources.value_or(std::vector<Excerpt>()))
    answer.sources.push_back(as_source(std::move(source)));
  answer.support = update.support;
  answer.doubtful = update.doubtful;
  answer.heat = std::move(update.heat);
  answer.spread_thin = update.spread_thin;
  return true;
}

void Answers::Impl::next(Answer& answer, const OnText& on_text, const Observer& observer) try {
  if (made_ == count_ && pending_.empty()) throw std::invalid_argument("There are no more answers.");
  if (pending_.empty()) submit_next();
  Pending& awaited = pending_.front();
  answer = std::move(awaited.answer);
  const auto say = [&](std::string_view piece) {
    answer.text += piece;
    if (!piece.empty()) on_text(piece);
  };
  if (awaited.survey) answer = awaited.survey(*runner_, say, observer);
  for (bool over = awaited.survey != nullptr; !over;) {
    if (made_ < count_ && !pending_.back().survey && runner_->wants_more(pending_.size())) submit_next();
    for (const std::string& warning : std::exchange(awaited.warnings, {})) observer.warn(warning);
    for (Update& update : runner_->work(*awaited.output, observer)) {
      answer.reasoning += update.reasoning;
      if (!update.reasoning.empty()) observer.reasoning(update.reasoning);
      say(update.text);
      over = take(std::move(update), answer);
    }
  }
  pending_.pop_front();
} catch (...) {
  made_ = count_;
  runner_->fail_all(std::current_exception());
  pending_.clear();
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

std::int64_t document_tokens(const Transcript& transcript) {
  const PromptMap map = transcript.map();
  std::int64_t tokens = 0;
  for (std::size_t i = 0; i < transcript.spans.size(); ++i) {
    if (transcript.spans[i].kind != Span::Kind::kTurn && !transcript.spans[i].picture)
      tokens += map.token_at(transcript.extents[i].end) - map.token_at(transcript.extents[i].begin);
  }
  return tokens;
}

bool needs_encoders(const Transcript& transcript) {
  const ReaderOptions& options = transcript.options;
  return document_tokens(transcript) > reread_budget(transcript.model.config, options.reread) &&
         (options.reread != 0 || options.focus);
}

EngineRequest plain_request(const Model::Impl& model, const ReaderOptions& options, std::vector<Token> prompt,
                            std::int64_t max_tokens) {
  EngineRequest request{
      .params = {.sampling = options.sampling, .split_reasoning = true, .ends_loops = !options.allow_loops},
      .suffix = std::move(prompt),
      .attention = AttentionMode::kDense};
  request.reasoning = reasoning_after(model, request.suffix);
  request.params.sampling.max_tokens = max_tokens;
  // The checkpoint's would penalise every word that an answer copies from the text.
  request.params.sampling.repetition_penalty = options.sampling.repetition_penalty.value_or(1);
  return request;
}

std::optional<Retrieval> retrieval_on(const Transcript& transcript, const Query& query,
                                      const AttentionSettings& settings, const ReaderOptions& options) {
  if (query.searched.empty()) return std::nullopt;
  const std::optional<Retrieval> retrieval = plan_retrieval(
      transcript.model.config, settings, options, transcript.tokens() + std::ssize(query.probe.tokens));
  // While the model sees it all, old turns and pictures are neither cited nor said again.
  const bool plain =
      transcript.image_load.tokens > 0 ||
      std::ranges::all_of(transcript.spans, [](const Span& span) { return span.kind == Span::Kind::kTurn; });
  const bool sees_all =
      retrieval && (retrieval->use == Retrieval::Use::kCite || retrieval->use == Retrieval::Use::kRestate);
  return plain && sees_all ? std::nullopt : retrieval;
}

OfflineRequest offline_request(const Transcript& transcript, Query query, Engine& engine, const Context& text,
                               Index& index, const ReaderOptions& options) {
  EngineRequest request = request_on(transcript, query);
  request.prefix = &text;
  request.shares = true;
  const std::int64_t tokens = request.ingested + std::ssize(request.suffix);
  request.retrieval = retrieval_on(transcript, *request.query, engine.impl().plan.settings, options);
  if (takes_survey(transcript, *request.query, options.whole, request.retrieval)) {
    return {.survey = [survey = survey_on(transcript, std::move(query), engine.attention().trained_length)](
                          Runner& runner, const OnText& on_text, const Observer& observer) {
      return run_survey(survey, runner, on_text, observer).answer;
    }};
  }
  request.index = {std::shared_ptr<void>(), &index};
  Answer answer{.context_tokens = tokens,
                .limit = transcript.limit_behind(request.params.sampling.max_tokens),
                .mode = options.mode};
  return {std::move(request), std::move(answer)};
}

std::int64_t scratch_tokens(const Transcript& transcript, Query query) {
  EngineRequest request = request_on(transcript, std::move(query));
  request.retrieval = {.tokens = reread_budget(transcript.model.config, transcript.options.reread)};
  if (transcript.options.reread == 0) request.retrieval->use = Retrieval::Use::kFocus;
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
