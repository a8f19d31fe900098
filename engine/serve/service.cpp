#include "engine/service.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/serve/scheduler.h"

namespace longreach {
namespace {

using serve::Mailbox;
using serve::Task;

// Scored or echoed tokens of one submission, with their alternatives. Each takes some hundred bytes of a
// reply.
constexpr std::int64_t kMostEntries = 256 << 10;
// Of one submission, and twice that of all.
constexpr std::int64_t kMostChoices = 1024;

std::int64_t trained_length_of(const Model& model, const ServiceOptions& options) {
  const std::int64_t trained =
      settle(options.engine.attention, model.parts().config.trained_length).trained_length;
  serve::require_sensible_reread(options.reread, trained, "--reread");
  if (options.max_tokens < 1 || options.queue < 0)
    throw std::invalid_argument("--max-tokens must be 1 or more, and --max-queue 0 or more.");
  return trained;
}

std::int64_t entries_of(const Task& task) {
  const Request& request = task.request;
  const std::int64_t tokens =
      (request.echo ? task.tokens() : 0) + (request.alternatives ? request.sampling.max_tokens : 0);
  return tokens * request.choices * (1 + request.alternatives.value_or(0));
}

// With what malloc adds to a block.
template <class Items>
std::int64_t block_bytes(const Items& items) {
  constexpr std::size_t kOverhead = 16;
  return static_cast<std::int64_t>(items.empty() ? 0 : items.capacity() * sizeof items[0] + kOverhead);
}

}  // namespace

std::int64_t ScoredToken::heap_bytes() const { return block_bytes(likeliest); }

std::int64_t Update::heap_bytes() const {
  std::int64_t bytes = block_bytes(text) + block_bytes(tokens);
  for (const ScoredToken& token : tokens) bytes += token.heap_bytes();
  if (!sources) return bytes;
  for (const Excerpt& source : *sources) bytes += block_bytes(source.text);
  return bytes + block_bytes(*sources);
}

Ticket::Ticket(std::shared_ptr<Mailbox> mailbox, bool reasoning)
    : mailbox_(std::move(mailbox)), reasoning_(reasoning) {}

Ticket::~Ticket() {
  if (mailbox_) mailbox_->discard();
}

std::vector<Update> Ticket::wait(std::chrono::milliseconds patience) { return mailbox_->collect(patience); }

bool Ticket::done() const { return mailbox_->emptied(); }

Usage Ticket::usage() const { return mailbox_->usage(); }

std::int64_t Ticket::held_bytes() const { return mailbox_->held_bytes(); }

struct Service::State {
  State(const Model& source, ServiceOptions settings, Observer reports)
      : model(source.parts()),
        options(std::move(settings)),
        trained_length(trained_length_of(source, options)),
        capacity(serve::plan_capacity(source, options, reports)),
        observer{.warn = std::move(reports.warn), .note = std::move(reports.note)} {}

  // The mutex must be held.
  void require_vacancy() {
    if (closed) throw ServiceClosed("The server is shutting down.");
    std::erase_if(unfinished, [](const auto& mailbox) { return mailbox->open_choices() == 0; });
    std::int64_t choices = 0;
    for (const auto& mailbox : unfinished) choices += mailbox->open_choices();
    if (std::ssize(unfinished) < capacity.room.contexts + options.queue &&
        choices <= std::max(kMostChoices, options.queue + kLargestBatch))
      return;
    throw QueueFull(
        fmt::format("{} requests are running or waiting. Try again soon, or raise the server's --max-queue.",
                    unfinished.size()));
  }

  void publish() {
    counted.tiers = capacity.engine->tier_use();
    counted.encoded_tiles = capacity.engine->encoded_tiles();
    const std::scoped_lock lock(mutex);
    published = counted;
  }

  const Model::Parts& model;
  const ServiceOptions options;
  const std::int64_t trained_length;
  const serve::Capacity capacity;
  const Observer observer;
  const Answerer answerer{*capacity.engine, model, {}};
  const serve::Intake intake{model, options, capacity, answerer, trained_length};

  ServiceStats counted;
  serve::Workshop workshop{*capacity.engine, model, answerer, observer, counted};
  serve::Scheduler scheduler{workshop, capacity.room};

  mutable std::mutex mutex;
  std::condition_variable arrival;
  std::list<serve::Job> arrived;
  std::vector<std::shared_ptr<Mailbox>> unfinished;
  ServiceStats published;
  bool closed = false;
};

Service::Service(const Model& model, const ServiceOptions& options, Observer observer)
    : state_(std::make_unique<State>(model, options, std::move(observer))) {
  state_->publish();
}

Service::~Service() { close(); }

Ticket Service::submit(std::vector<Request> requests) {
  if (requests.empty()) throw std::invalid_argument("There is no prompt.");
  {
    const std::scoped_lock lock(state_->mutex);
    state_->require_vacancy();
  }
  std::int64_t choices = 0;
  for (const Request& request : requests) choices += request.choices;
  if (choices > kMostChoices)
    throw std::invalid_argument(
        fmt::format("A request may have {} choices in all. Lower n, or send fewer prompts.", kMostChoices));
  const auto mailbox = std::make_shared<Mailbox>(choices);
  std::list<serve::Job> jobs;
  std::int64_t entries = 0;
  bool reasoning = false;
  for (std::int64_t first = 0; Request & request : requests) {
    Task task = state_->intake.prepare(std::move(request));
    entries += entries_of(task);
    if (entries > kMostEntries) {
      throw std::invalid_argument(
          fmt::format("logprobs and echo can give {} tokens and alternatives in all. Lower max_tokens, n or "
                      "the alternatives, or send less.",
                      kMostEntries));
    }
    reasoning = task.opens_reasoning;
    const std::int64_t own_first = std::exchange(first, first + task.request.choices);
    jobs.emplace_back(state_->workshop, std::move(task), own_first, mailbox);
  }

  const std::scoped_lock lock(state_->mutex);
  state_->require_vacancy();
  state_->unfinished.push_back(mailbox);
  state_->arrived.splice(state_->arrived.end(), jobs);
  state_->arrival.notify_one();
  return {mailbox, reasoning};
}

bool Service::work(std::chrono::milliseconds patience) {
  std::unique_lock lock(state_->mutex);
  state_->scheduler.add(state_->arrived);
  lock.unlock();
  const bool worked = state_->scheduler.step();
  state_->publish();
  if (worked) return true;
  lock.lock();
  state_->arrival.wait_for(lock, patience, [&] { return !state_->arrived.empty(); });
  return false;
}

void Service::close() {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->closed = true;
    state_->scheduler.add(state_->arrived);
  }
  state_->scheduler.fail_all(std::make_exception_ptr(
      ServiceClosed(fmt::format("The server is shutting down. Send the request again{}.",
                                state_->options.keep ? ": what was read of it has been kept" : ""))));
}

ServiceStats Service::stats() const {
  const std::scoped_lock lock(state_->mutex);
  ServiceStats stats = state_->published;
  stats.waiting += std::ssize(state_->arrived);
  return stats;
}

std::int64_t Service::context_limit() const { return state_->capacity.context_tokens; }

std::int64_t Service::usual_reread() const { return state_->intake.usual_reread(); }

std::optional<float> Service::temperature() const { return state_->model.config.sampling.temperature; }

std::int64_t Service::store_bytes() const {
  return state_->options.keep ? engine().parts().plan.store.target : 0;
}

const Engine& Service::engine() const { return *state_->capacity.engine; }

bool Service::reasons() const { return state_->model.chat.mentions("think>"); }

bool Service::takes_tools() const { return state_->model.chat.mentions("tools"); }

bool Service::sees() const { return state_->model.config.vision.has_value(); }

std::string_view Service::bytes_of(Token token) const { return state_->model.tokenizer.bytes(token); }

bool Service::is_control(Token token) const { return state_->model.tokenizer.is_control(token); }

}  // namespace longreach
