#include "engine/service.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/api/attachments.h"
#include "engine/api/encoder_jobs.h"
#include "engine/api/input_processor.h"
#include "engine/api/survey_thread.h"
#include "engine/executor/engine_impl.h"
#include "engine/prompt/answer_form.h"
#include "engine/scheduler/scheduler.h"
#include "memory/error.h"

namespace longreach {
namespace {

using kernels::ceil_div;
using kernels::kPageTokens;

constexpr std::int64_t kUsualText = 1 << 20;
constexpr std::int64_t kLeastText = 2048;
// For each request of a batch but one: passages, and an answer of the usual limit.
constexpr std::int64_t kUsualScratch = 8 << 10;
constexpr std::int64_t kLeastScratch = 1024;
// For the tokens and the terms of recent texts. A megabyte of prose takes about five.
constexpr std::int64_t kUsualTextCache = 48 << 20;
constexpr std::int64_t kTextCacheOneIn = 64;  // Of --ram, at most.
// The ends of a dozen chats, beside the pages that many requests share.
constexpr std::int64_t kRecentPagesOfMany = 24;

// The most that a request's images may take. A tile's markup takes a few tokens.
ImageLoad usual_images(const models::DecoderConfig& config, const ServiceOptions& options) {
  if (!config.vision) return {};
  const std::int64_t tiles = options.max_tiles.value_or(config.vision->tiling.max_tiles) + 1;
  return {.tokens = kUsualText, .most_tokens = tiles * (config.vision->tile_rows() + 8)};
}

// Scored or echoed tokens of one submission, with their alternatives. Each takes some hundred bytes of a
// reply.
constexpr std::int64_t kMostEntries = 256 << 10;
// Of one submission, and twice that of all.
constexpr std::int64_t kMostChoices = 1024;

std::int64_t entries_of(const EngineRequest& request) {
  const Request& params = request.params;
  const std::int64_t tokens =
      (params.echo ? request.prompt->tokens() : 0) + (params.alternatives ? params.sampling.max_tokens : 0);
  return tokens * params.choices * (1 + params.alternatives.value_or(0));
}

Request naming(std::vector<std::shared_ptr<const Document>> documents) {
  Request request{.prompt = Chat{.messages = {{"user"}}}};
  for (auto& document : documents) request.documents.push_back({0, std::move(document)});
  require_sound_documents(request);
  return request;
}

// Makes the roomiest engine that fits the machine and the options. Throws as an Engine does.
Capacity plan_capacity(const Model& model, const ServiceOptions& options, const Observer& observer) {
  const models::DecoderConfig& config = model.impl().config;
  const std::int64_t trained = settle(options.engine.attention, config.trained_length).trained_length;
  require_sensible_reread(options.reread, trained, "--reread");
  if (options.max_tokens < 1 || options.queue < 0)
    throw std::invalid_argument("--max-tokens must be 1 or more, and --max-queue 0 or more.");
  if (options.think.value_or(false)) require_reasoning(model.impl().chat);
  const std::int64_t limit = options.context_limit.value_or(kUsualText);
  const std::int64_t least_text = options.context_limit.value_or(kLeastText);
  // Beside the passages, a short prompt has the messages that are kept.
  const std::int64_t rereading =
      retrieval_tokens(config, reread_budget(config, options.reread, trained), kUsualText,
                       usual_images(config, options), std::min(trained, kUsualScratch) + kLeastScratch);

  EngineOptions searching = options.engine;
  load_encoders(searching, observer);
  if (searching.encoders->embedder) searching.later_ram_bytes += kRecentRowsBytes;
  searching.recent_pages = options.keep ? std::max(options.engine.recent_pages, kRecentPagesOfMany) : 0;
  const std::int64_t text_cache = options.engine.ram_bytes
                                      ? std::min(kUsualTextCache, *options.engine.ram_bytes / kTextCacheOneIn)
                                      : kUsualTextCache;
  searching.later_ram_bytes += text_cache;
  std::set<std::string> warned;
  Observer once = observer;
  once.warn = [&](std::string_view warning) {
    if (warned.emplace(warning).second) observer.warn(warning);
  };
  std::int64_t text = std::max(limit, std::min(kUsualText, limit * options.engine.batch));
  std::int64_t answer = std::min(limit, kLongestAnswer);
  std::int64_t each = std::min(limit + kLeastScratch, kUsualScratch);
  // A plan that does not fit is refused before any weights are read, so many can be tried.
  for (;;) {
    const std::int64_t text_pages = ceil_div(text, kPageTokens);
    const std::int64_t first_pages = ceil_div(answer + rereading, kPageTokens);
    EngineOptions planned = searching;
    planned.shared = true;
    planned.kept_tokens = options.keep ? text_pages * kPageTokens : 0;
    planned.batch_tokens = each;
    // A request's images are checked while the engine decodes another's.
    if (model.sees())
      planned.later_ram_bytes += std::min(planned.image_pixels, kMostPixels) * kDecodingBytesPerPixel;
    try {
      auto engine = std::make_unique<Engine>(model, planned, (text_pages + first_pages) * kPageTokens, once);
      const Reservation total{engine->batch(), text_pages,
                              first_pages + (engine->batch() - 1) * ceil_div(each, kPageTokens)};
      return {std::move(engine), total, std::min(limit, text), answer, text_cache};
    } catch (const memory::CapacityError&) {
      if (text <= least_text && answer <= kLeastScratch && each <= kLeastScratch) throw;
    }
    text = std::max(text * 3 / 4, least_text);
    for (std::int64_t* scratch : {&answer, &each})
      *scratch = std::max(*scratch * 3 / 4, std::min(*scratch, kLeastScratch));
  }
}

}  // namespace

Ticket::Ticket(std::shared_ptr<OutputQueue> queue, bool reasoning)
    : queue_(std::move(queue)), reasoning_(reasoning) {}

Ticket::~Ticket() {
  if (queue_) queue_->discard();
}

std::vector<Update> Ticket::wait(std::chrono::milliseconds patience) { return queue_->collect(patience); }

bool Ticket::done() const { return queue_->emptied(); }

Usage Ticket::usage() const { return queue_->usage(); }

std::int64_t Ticket::held_bytes() const { return queue_->held_bytes(); }

struct Service::Impl {
  Impl(const Model& source, ServiceOptions settings, Observer reports)
      : checkpoint(source),
        model(source.impl()),
        options(std::move(settings)),
        capacity(plan_capacity(source, options, reports)),
        shared{*capacity.engine, true, {.warn = std::move(reports.warn), .note = std::move(reports.note)}} {}

  // The mutex must be held.
  void require_vacancy() {
    if (closed) throw ServiceClosed("The server is shutting down.");
    std::erase_if(unfinished, [](const auto& queue) { return queue->open_choices() == 0; });
    std::int64_t choices = 0;
    for (const auto& queue : unfinished) choices += queue->open_choices();
    if (std::ssize(unfinished) < capacity.total.contexts + options.queue &&
        choices <= std::max(kMostChoices, options.queue + kLargestBatch))
      return;
    throw QueueFull(
        fmt::format("{} requests are running or waiting. Try again soon, or raise the server's --max-queue.",
                    unfinished.size()));
  }

  void submit_one(EngineRequest request, std::shared_ptr<OutputQueue> output) {
    const std::scoped_lock lock(mutex);
    if (closed) throw ServiceClosed("The server is shutting down.");
    arrived.emplace_back(shared, std::move(request), 0, std::move(output));
    arrival.notify_one();
  }

  // A request that has the documents and their index, which lacks only embeddings.
  EngineRequest indexing(std::vector<std::shared_ptr<const Document>> documents) {
    const auto prompt = std::make_shared<Prompt>();
    EngineRequest request{
        .params = naming(std::move(documents)), .prompt = prompt, .reservation = {.contexts = 1}};
    prepend_documents(model, request.params, {&recent_texts}, *prompt);
    request.index = retriever->make_index(*prompt, kPromptRole, {&recent_texts});
    request.index->update(0);
    return request;
  }

  // Waits for a request that has a job.
  void run(EngineRequest request, const std::function<void()>& report) {
    constexpr std::chrono::milliseconds kPatience{50};
    const auto queue = std::make_shared<OutputQueue>(1);
    Ticket ticket(queue, false);
    {
      const std::scoped_lock lock(mutex);
      require_vacancy();
      unfinished.push_back(queue);
    }
    submit_one(std::move(request), queue);
    for (; !ticket.done(); report()) ticket.wait(kPatience);
  }

  std::shared_ptr<const PoolingJob> pool(const std::optional<std::string>& query,
                                         std::span<const std::string> texts, bool truncate,
                                         const Observer& observer) {
    const auto job = std::make_shared<PoolingJob>(*capacity.engine, query, texts, truncate);
    run({.job = job}, [&] { observer.progress(job->progress()); });
    return job;
  }

  void publish() {
    shared.stats.tiers = capacity.engine->tier_use();
    shared.stats.encoded_tiles = capacity.engine->encoded_tiles();
    const std::scoped_lock lock(mutex);
    published = shared.stats;
  }

  const Model& checkpoint;
  const Model::Impl& model;
  const ServiceOptions options;
  const ToolForm tool_form = answer_form_of(model).tools;
  const Capacity capacity;
  TextCache recent_texts{capacity.text_cache_bytes};
  const std::unique_ptr<Retriever> retriever = make_retriever(*capacity.engine);
  SchedulerDependencies shared;
  Scheduler scheduler{shared, capacity.total};

  mutable std::mutex mutex;
  std::condition_variable arrival;
  std::list<RequestState> arrived;
  std::vector<std::shared_ptr<OutputQueue>> unfinished;
  ServiceStats published;
  // Whether the recent pages are to go, since they may hold passages of a deleted file.
  bool forgets = false;
  bool closed = false;
  std::list<SurveyThread> surveys;  // They use the others until they are joined.
};

Service::Service(const Model& model, const ServiceOptions& options, Observer observer)
    : impl_(std::make_unique<Impl>(model, options, std::move(observer))) {
  impl_->publish();
}

Service::~Service() { close(); }

Ticket Service::submit(std::vector<Request> requests) {
  if (requests.empty()) throw std::invalid_argument("There is no prompt.");
  {
    const std::scoped_lock lock(impl_->mutex);
    impl_->require_vacancy();
  }
  std::int64_t choices = 0;
  for (const Request& request : requests) choices += request.choices;
  if (choices > kMostChoices)
    throw std::invalid_argument(
        fmt::format("A request may have {} choices in all. Lower n, or send fewer prompts.", kMostChoices));
  const auto queue = std::make_shared<OutputQueue>(choices);
  std::list<RequestState> states;
  std::int64_t entries = 0;
  bool reasoning = false;
  std::optional<EngineRequest> survey;
  for (std::int64_t first = 0; Request & request : requests) {
    EngineRequest processed = process_input(impl_->options, impl_->capacity, *impl_->retriever,
                                            impl_->recent_texts, std::move(request));
    if (processed.surveys) {
      if (choices > 1 || processed.params.echo || processed.params.alternatives) {
        throw std::invalid_argument(
            "This request is on the whole text, and is answered section by section. Send it alone, without "
            "n, "
            "echo or logprobs, or set whole to false for an answer from a few passages.");
      }
      survey = std::move(processed);
      break;
    }
    entries += entries_of(processed);
    if (entries > kMostEntries) {
      throw std::invalid_argument(
          fmt::format("logprobs and echo can give {} tokens and alternatives in all. Lower max_tokens, n or "
                      "the alternatives, or send less.",
                      kMostEntries));
    }
    reasoning = processed.reasoning == Reasoning::kBegun;
    const std::int64_t own_first = std::exchange(first, first + processed.params.choices);
    states.emplace_back(impl_->shared, std::move(processed), own_first, queue);
  }

  const std::scoped_lock lock(impl_->mutex);
  impl_->require_vacancy();
  impl_->surveys.remove_if([](const SurveyThread& thread) { return thread.done(); });
  if (survey)
    impl_->surveys.emplace_back(impl_->capacity, *std::move(survey), queue,
                                std::bind_front(&Impl::submit_one, impl_.get()));
  impl_->unfinished.push_back(queue);
  impl_->arrived.splice(impl_->arrived.end(), states);
  impl_->arrival.notify_one();
  return {queue, reasoning};
}

Embeddings Service::embed(const std::vector<std::string>& texts, bool truncate, const Observer& observer) {
  return impl_->pool({}, texts, truncate, observer)->embeddings();
}

Relevance Service::rerank(const std::string& query, const std::vector<std::string>& texts, bool truncate,
                          const Observer& observer) {
  return impl_->pool(query, texts, truncate, observer)->relevance();
}

std::int64_t Service::index(std::vector<std::shared_ptr<const Document>> documents,
                            const Observer& observer) {
  EngineRequest request = impl_->indexing(std::move(documents));
  const std::shared_ptr<const Prompt> prompt = request.prompt;
  const auto job = std::make_shared<IndexJob>(request.index);
  request.job = job;
  impl_->run(std::move(request), [&] { observer.progress(job->progress()); });
  return prompt->tokens();
}

void Service::forget(std::vector<std::shared_ptr<const Document>> documents) {
  Engine::Impl& own = impl_->capacity.engine->impl();
  {
    const std::scoped_lock lock(impl_->mutex);
    impl_->forgets = true;
  }
  impl_->recent_texts.clear();
  if (!own.plan.keeps || !own.embedder || documents.empty()) return;
  const Prompt prompt = lay_out_documents(naming(std::move(documents)).documents);
  for (const storage::RowsShape& shape : impl_->retriever->stored_rows(prompt, kPromptRole))
    storage::erase_rows(own.executor.workers().folder(), shape);
}

std::vector<Token> Service::tokenize(const Request& request) const {
  return tokenize_input(impl_->options, impl_->model, request);
}

bool Service::work(std::chrono::milliseconds patience) {
  std::unique_lock lock(impl_->mutex);
  impl_->scheduler.add(impl_->arrived);
  if (std::exchange(impl_->forgets, false)) impl_->capacity.engine->impl().recent_pages.clear();
  lock.unlock();
  const bool worked = impl_->scheduler.step();
  impl_->publish();
  if (worked) return true;
  lock.lock();
  impl_->arrival.wait_for(lock, patience, [&] { return !impl_->arrived.empty(); });
  return false;
}

void Service::close() {
  {
    const std::scoped_lock lock(impl_->mutex);
    impl_->closed = true;
    impl_->scheduler.add(impl_->arrived);
  }
  impl_->scheduler.fail_all(std::make_exception_ptr(
      ServiceClosed(fmt::format("The server is shutting down. Send the request again{}.",
                                impl_->options.keep ? ": what was read of it has been kept" : ""))));
}

ServiceStats Service::stats() const {
  const std::scoped_lock lock(impl_->mutex);
  ServiceStats stats = impl_->published;
  stats.waiting += std::ssize(impl_->arrived);
  return stats;
}

std::int64_t Service::context_limit() const { return impl_->capacity.context_tokens; }

std::int64_t Service::usual_reread() const {
  const std::optional<std::int64_t> asked = impl_->options.reread;
  return reread_budget(impl_->model.config, asked != 0 ? asked : std::nullopt,
                       engine().attention().trained_length);
}

std::optional<float> Service::temperature() const { return impl_->model.config.sampling.temperature; }

std::int64_t Service::store_bytes() const {
  return impl_->options.keep ? engine().impl().plan.store.target : 0;
}

std::optional<std::string> Service::embedder() const {
  const auto& found = engine().impl().encoders->embedder;
  return found ? std::optional(found->name()) : std::nullopt;
}

std::optional<std::string> Service::reranker() const {
  const auto& found = engine().impl().encoders->reranker;
  return found ? std::optional(found->name()) : std::nullopt;
}

const Model& Service::model() const { return impl_->checkpoint; }

const Engine& Service::engine() const { return *impl_->capacity.engine; }

bool Service::reasons() const { return longreach::reasons(impl_->model.chat); }

bool Service::takes_tools() const { return model().takes_tools(); }

ToolForm Service::tool_form() const { return impl_->tool_form; }

bool Service::template_mentions(std::string_view word) const { return impl_->model.chat.mentions(word); }

bool Service::sees() const { return impl_->model.config.vision.has_value(); }

std::string Service::why_text_alone() const { return impl_->model.images.why_text_alone(); }

std::string_view Service::bytes_of(Token token) const { return impl_->model.tokenizer.bytes(token); }

bool Service::is_control(Token token) const { return impl_->model.tokenizer.is_control(token); }

}  // namespace longreach
