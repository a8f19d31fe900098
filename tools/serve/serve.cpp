#include <fmt/core.h>
#include <malloc.h>

#include <mutex>

#include "engine/error.h"
#include "engine/grammar.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/quantity.h"
#include "tools/serve/api.h"
#include "tools/serve/server.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::chrono::milliseconds kIdleWait(100);
constexpr double kStatsSeconds = 10;
// For the last words of connections whose requests were cut off.
constexpr double kFarewellSeconds = 2;
// The shares of --ram for reading files: the usual one, and that of a model that leaves no room for it.
constexpr std::int64_t kRamPerReadingByte = 8;
constexpr std::int64_t kLeastReadingRam = 4 << 20;

// Otherwise each thread may keep a heap of its own, with all that its largest request took.
void bound_the_heap() {
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
}

struct Planned {
  std::unique_ptr<Service> service;
  std::optional<std::int64_t> reading_ram_bytes;
};

Planned plan_service(const Model& model, const ServeCommand& command, const Observer& observer) {
  ServiceOptions options{
      command.engine, command.context_limit, command.reread,    command.sampling.max_tokens,
      command.queue,  !command.no_store,     command.max_tiles, command.think};
  load_encoders(options.engine, observer);
  const auto plan = [&](std::optional<std::int64_t> reading_bytes) -> Planned {
    options.engine.later_ram_bytes = request_ram_bytes(command.max_body) + ResponseStore::ram_bytes(command) +
                                     grammar_ram_bytes(model) + reading_bytes.value_or(0);
    return {std::make_unique<Service>(model, options, observer), reading_bytes};
  };
  if (!command.engine.ram_bytes) return plan(std::nullopt);
  try {
    return plan(*command.engine.ram_bytes / kRamPerReadingByte);
  } catch (const CapacityError&) {
    Planned planned = plan(kLeastReadingRam);
    observer.warn("--ram leaves room to read only the smallest uploads. Raise it for more.");
    return planned;
  }
}

void announce(const ServeCommand& command, const Service& service, const Listener& listener,
              Console& console) {
  announce_device(console, service.engine());
  console.note(fmt::format("A context may have {} tokens, and a batch {}.",
                           format_count(service.context_limit()),
                           format_counted(service.engine().batch(), "answer")));
  console.note(command.no_store
                   ? "No prompt is kept, and uploads last only until the server stops."
                   : fmt::format("Prompts of 256 tokens or more are kept, with their text, in {}, up to {}. "
                                 "--no-store keeps none.",
                                 command.engine.store.string(), format_size(service.store_bytes())));
  if (!command.no_store)
    console.note(
        fmt::format("Uploads and responses are kept in {}.", data_folder(command.engine.store).string()));
  if (!listener.is_loopback() && !command.api_key)
    console.warn("anyone who can reach this machine can use the server. Add --api-key.");
  if ((command.allowed_origins.contains("*") || command.allowed_hosts.contains("*")) && !command.api_key)
    console.warn(
        "any web page that you visit can use the server. Add --api-key, or allow names in place of *.");
  const std::string name = command.served_name.value_or(command.model);
  print(command.json
            ? Json::object(
                  {{"url", listener.url()}, {"model", name}, {"max_model_len", service.context_limit()}})
                  .line()
            : fmt::format("Serving {} at {}/v1\n", printable_line(name), listener.url()));
}

// An occasional line on the work in hand.
class StatsLog {
 public:
  std::optional<std::string> line(const ServiceStats& stats) {
    const double seconds = std::exchange(since_, {}).seconds();
    const ServiceStats before = std::exchange(last_, stats);
    if (stats.running + stats.waiting == 0) return std::nullopt;
    return fmt::format(
        "{} running, {} waiting; reading {:.0f} and writing {:.0f} tokens/s", stats.running, stats.waiting,
        static_cast<double>(stats.computed_tokens - before.computed_tokens) / seconds,
        static_cast<double>(stats.usage.generated_tokens - before.usage.generated_tokens) / seconds);
  }
  bool due() const { return since_.seconds() >= kStatsSeconds; }

 private:
  Stopwatch since_;
  ServiceStats last_;
};

void work_until_interrupted(Service& service, const ServeCommand& command, const Api::Log& log) {
  for (StatsLog stats; !is_interrupted(); service.work(kIdleWait)) {
    if (command.quiet_stats || !stats.due()) continue;
    if (const auto line = stats.line(service.stats())) log(LogLevel::kInfo, *line);
  }
}

void drain(Service& service, Server& server, double seconds) {
  server.drain();
  for (const Stopwatch draining; !server.idle() && draining.seconds() < seconds;) service.work(kIdleWait);
}

// However the work ends, the clients that wait on it are told.
struct Farewell {
  ~Farewell() {
    service.close();
    drain(service, server, kFarewellSeconds);
  }

  Service& service;
  Server& server;
};

}  // namespace

void run(const ServeCommand& command, Console& console) {
  bound_the_heap();
  Listener listener(command.host, command.port);
  std::mutex logging;
  const Api::Log log = [&](LogLevel level, std::string_view message) {
    const std::scoped_lock lock(logging);
    console.log(level, message);
  };
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  const Planned planned = plan_service(model, command,
                                       {meter.observer().progress, std::bind_front(log, LogLevel::kWarning),
                                        std::bind_front(log, LogLevel::kInfo)});
  Service& service = *planned.service;
  console.clear_status();

  listener.listen();
  announce(command, service, listener, console);
  Api api(service, command, {command, listener.is_loopback()}, planned.reading_ram_bytes, log);
  Server server(std::move(listener), std::bind_front(&Api::serve, &api));
  const Farewell farewell{service, server};
  work_until_interrupted(service, command, log);
  log(LogLevel::kInfo,
      fmt::format("Stopping. Requests in hand have {} s to finish; a second signal ends them now.",
                  command.drain_seconds));
  drain(service, server, command.drain_seconds);
  if (!was_terminated()) throw Interrupted();
}

}  // namespace longreach::tools
