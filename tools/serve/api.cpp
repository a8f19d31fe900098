#include "tools/serve/api.h"

#include <fmt/core.h>
#include <malloc.h>

#include <ctime>
#include <future>
#include <random>

#include "tools/quantity.h"
#include "tools/serve/reply.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using enum Route::Kind;

constexpr std::string_view kJson = "application/json";
constexpr std::string_view kEvents = "text/event-stream";
constexpr int kClientGoneStatus = 499;  // As nginx logs it.
constexpr std::chrono::milliseconds kPatience(50);
// Bodies up to this never wait for each other, and are never refused for want of memory.
constexpr std::int64_t kSmallBody = 32 << 10;
// The large bodies that may be held at once, in units of the largest.
constexpr std::int64_t kBodiesHeld = 2;
// For each byte of a body: its copies, tokens and offsets while it waits, and more while it is prepared.
constexpr std::int64_t kRamPerHeldByte = 6;
constexpr std::int64_t kRamPerPreparedByte = 16;
constexpr std::int64_t kRamForConnections = 32 << 20;

std::string brief(std::string_view text) { return fit(printable_line(text.substr(0, 1024)), 120); }

// In a time that does not tell where they differ.
bool same_secret(std::string_view given, std::string_view secret) {
  unsigned difference = given.size() != secret.size() ? 1 : 0;
  for (std::size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ secret[i % secret.size()];
  return difference == 0;
}

// What a client is told of the exception that is being handled.
ApiError current_error() try { throw; } catch (const ApiError& error) {
  return error;
} catch (const ContextTooLong& error) {
  return {400, error.what(), "context_length_exceeded"};
} catch (const std::invalid_argument& error) {
  return {400, error.what()};
} catch (const QueueFull& error) {
  return {429, error.what(), "rate_limit_exceeded"};
} catch (const ServiceClosed& error) {
  return {503, error.what()};
} catch (const std::exception& error) {
  return {500, error.what()};
}

// A body's part of the bytes that may be held.
class BodyShare {
 public:
  BodyShare(std::atomic<std::int64_t>& held, std::int64_t limit) : held_(held), limit_(limit) {}
  BodyShare(const BodyShare&) = delete;
  BodyShare& operator=(const BodyShare&) = delete;
  ~BodyShare() {
    held_ -= counted_;
    if (counted_ > 1 << 20) malloc_trim(0);
  }

  void grow(std::int64_t bytes) {
    size_ += bytes;
    if (size_ <= kSmallBody) return;
    held_ += size_ - std::exchange(counted_, size_);
    if (held_ <= limit_) return;
    throw QueueFull(
        fmt::format("The requests in hand take {} already. Try again soon, or raise the server's --max-body.",
                    format_size(limit_)));
  }

 private:
  std::atomic<std::int64_t>& held_;
  std::int64_t limit_;
  std::int64_t size_ = 0;
  std::int64_t counted_ = 0;
};

}  // namespace

std::int64_t request_ram_bytes(std::int64_t max_body) {
  return kRamForConnections + max_body * (kBodiesHeld * kRamPerHeldByte + kRamPerPreparedByte);
}

// A request and its response.
struct Api::Exchange {
  void send(std::string_view text) {
    connection.stream(streams ? kEvents : kJson, text);
    silence = {};
  }

  // JSON may start with any amount of space, and an event stream may have comments.
  void keep_alive(double seconds) {
    connection.require_client();
    if (seconds > 0 && parsed && silence.seconds() >= seconds) send(streams ? ": keep-alive\n\n" : "\n");
  }

  Connection& connection;
  RequestHead head;
  const Route* route = nullptr;
  std::atomic<bool> streams = false;
  std::atomic<bool> parsed = false;  // Until then, the form of the response is not known.
  int status = 200;
  std::string remark;
  Stopwatch age;
  Stopwatch silence;
};

struct Api::Submission {
  Ticket ticket;
  ReplyOptions reply;
};

Api::Api(Service& service, const ServeCommand& command, Log log)
    : service_(service),
      command_(command),
      model_(command.served_name.value_or(command.model)),
      started_(std::time(nullptr)),
      log_(std::move(log)) {}

void Api::serve(Connection& connection) {
  for (;;) {
    Exchange exchange{connection};
    try {
      std::optional<RequestHead> head = connection.read_head();
      if (!head) return;
      exchange.head = std::move(*head);
      exchange.age = {};
      answer(exchange);
    } catch (const ClientGone&) {
      exchange.status = kClientGoneStatus;
      return record(exchange);
    } catch (const std::exception&) {
      fail(exchange, current_error());
      continue;
    }
    record(exchange);
  }
}

void Api::fail(Exchange& exchange, const ApiError& error) {
  exchange.status = error.status;
  // A client's mistakes may quote its text, which the log must not keep.
  if (error.status >= 500) exchange.remark = brief(error.what());
  record(exchange);
  const Json body = error_as_json(error);
  if (exchange.connection.streaming()) {
    // The status has gone out. An event can carry the error, but a whole JSON body would pass for an answer.
    exchange.send(exchange.streams ? event_of(body) : body.line());
    return exchange.connection.end_stream(exchange.streams);
  }
  const std::string headers = error.status == 401   ? "WWW-Authenticate: Bearer\r\n"
                              : error.status == 405 ? fmt::format("Allow: {}\r\n", exchange.route->method)
                              : error.status == 429 ? "Retry-After: 1\r\n"
                                                    : "";
  exchange.connection.respond(error.status, kJson, body.line(), headers);
}

void Api::record(const Exchange& exchange) {
  const Route* route = exchange.route;
  metrics_.count_response(route != nullptr ? route->path : "other", exchange.status);
  const bool probe = route != nullptr && (route->kind == kHealth || route->kind == kMetrics);
  const LogLevel level = exchange.status == 500             ? LogLevel::kError
                         : command_.quiet_requests || probe ? LogLevel::kDebug
                                                            : LogLevel::kInfo;
  log_(level, fmt::format("{} {} {} in {:.2f} s{}{}", brief(exchange.head.method), brief(exchange.head.path),
                          exchange.status, exchange.age.seconds(), exchange.remark.empty() ? "" : ": ",
                          exchange.remark));
}

void Api::require_key(const RequestHead& head) const {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view given = head.authorization;
  if (!command_.api_key || (lower_ascii(given).starts_with(kScheme) &&
                            same_secret(trim(given.substr(kScheme.size())), *command_.api_key)))
    return;
  throw ApiError(401, "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.",
                 "invalid_api_key");
}

void Api::require_model(std::string_view name) const {
  if (name == model_) return;
  throw ApiError(404, fmt::format("The model '{}' is not served here. Ask for '{}'.", brief(name), model_),
                 "model_not_found", "model");
}

Json Api::describe_model() const {
  return Json::object({{"id", model_},
                       {"object", "model"},
                       {"created", started_},
                       {"owned_by", "longreach"},
                       {"max_model_len", service_.context_limit()}});
}

void Api::answer(Exchange& exchange) {
  const auto& [method, path, authorization] = exchange.head;
  const Route* route = exchange.route = find_route(path);
  if (route == nullptr || route->kind != kHealth) require_key(exchange.head);
  if (route == nullptr)
    throw ApiError(404, fmt::format("There is no route {}. GET / lists them.", brief(path)));
  if ((method == "HEAD" ? "GET" : method) != route->method)
    throw ApiError(405, fmt::format("{} takes {}.", route->path, route->method));

  Connection& connection = exchange.connection;
  switch (route->kind) {
    case kIndex:
      return connection.respond(200, kJson, list_routes());
    case kHealth:
      return connection.respond(200, kJson, Json::object({{"status", "ok"}}).line());
    case kMetrics:
      return connection.respond(200, "text/plain; version=0.0.4", metrics_.write(service_.stats()));
    case kOpenApi:
      return connection.respond(200, kJson, describe_routes(command_.api_key.has_value()));
    case kModels:
      return connection.respond(
          200, kJson,
          Json::object({{"object", "list"}, {"data", Json::array(std::vector{describe_model()})}}).line());
    case kModel:
      if (model_in(path) != model_ + "/") require_model(model_in(path));
      return connection.respond(200, kJson, describe_model().line());
    case kChat:
      return complete(exchange, Endpoint::kChat);
    case kCompletions:
      return complete(exchange, Endpoint::kCompletions);
  }
}

// What is fetched counts as part of the body.
std::vector<Attachment> Api::read_images(std::vector<ImageLink> links, std::int64_t body_bytes,
                                         const OnBytes& on_fetched) const {
  if (!service_.sees())
    throw ApiError(400, "This model reads only text. Leave out the image_url, or serve a model that sees.",
                   "invalid_value", "messages");
  const std::chrono::duration<double> patience(command_.image_seconds);
  const FetchLimits limits{
      command_.image_urls,
      std::chrono::steady_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(patience),
      [&](std::int64_t bytes) {
        if (body_bytes += bytes; body_bytes <= command_.max_body) return on_fetched(bytes);
        throw std::invalid_argument(
            fmt::format("it takes the request past {}. Send smaller images, or raise the server's --max-body",
                        format_size(command_.max_body)));
      }};
  std::vector<Attachment> images;
  for (auto& [url, place] : links) {
    try {
      place.file = std::make_shared<const std::string>(read_image_url(std::exchange(url, {}), limits));
    } catch (const std::invalid_argument& error) {
      throw ApiError(400,
                     fmt::format("The image at index {}, in message {}: {}.", images.size(), place.message,
                                 error.what()),
                     "invalid_image_url", "messages");
    }
    images.push_back(std::move(place));
  }
  return images;
}

Api::Submission Api::submit(Exchange& exchange, Endpoint endpoint, std::string body,
                            const OnBytes& on_fetched) {
  const std::int64_t body_bytes = std::ssize(body);
  bool large = body_bytes > kSmallBody;
  const auto turn = [&](std::mutex& mutex) {
    return large ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
  };
  RequestDefaults defaults{command_.sampling, service_.usual_reread()};
  defaults.sampling.seed = std::random_device()();
  std::unique_lock lock = turn(parsing_);
  ApiRequest request = parse_request(endpoint, std::exchange(body, {}), defaults);
  lock = {};
  if (request.model) require_model(*request.model);
  if (request.needs_tools && !service_.takes_tools())
    throw ApiError(400, "This model's chat template has no tools. Leave them out, or serve another model.",
                   "unsupported_parameter", "tools");
  if (!request.images.empty()) {
    request.requests.front().images = read_images(std::move(request.images), body_bytes, on_fetched);
    large = true;  // A few bytes of image make many tokens.
  }
  exchange.streams = request.reply.stream;
  exchange.parsed = true;
  lock = turn(tokenizing_);
  return {service_.submit(std::move(request.requests)), std::move(request.reply)};
}

void Api::complete(Exchange& exchange, Endpoint endpoint) {
  Connection& connection = exchange.connection;
  if (connection.crowded()) throw QueueFull("The server has too many connections. Try again soon.");
  BodyShare share(body_bytes_, kBodiesHeld * command_.max_body);
  const OnBytes grow = std::bind_front(&BodyShare::grow, &share);
  std::string body = connection.read_body(command_.max_body, grow);
  exchange.silence = {};
  // Tokenizing a long text takes seconds, in which this thread looks after the client.
  auto submitting =
      std::async(std::launch::async, &Api::submit, this, std::ref(exchange), endpoint, std::move(body), grow);
  while (submitting.wait_for(kPatience) != std::future_status::ready)
    exchange.keep_alive(command_.keep_alive_seconds);
  auto [ticket, options] = submitting.get();

  Reply reply(service_, options, model_, ticket.starts_reasoning());
  if (exchange.streams) exchange.send({});
  for (bool begun = false; !ticket.done();) {
    std::string events;
    for (Update& update : ticket.wait(kPatience)) {
      if (!std::exchange(begun, true)) metrics_.count_first_token(exchange.age.seconds());
      events += reply.add(std::move(update));
    }
    events.empty() ? exchange.keep_alive(command_.keep_alive_seconds) : exchange.send(events);
  }
  const Usage usage = ticket.usage();
  exchange.remark =
      fmt::format("{} tokens of prompt, {} cached, {} generated", format_count(usage.prompt_tokens),
                  format_count(usage.cached_tokens), format_count(usage.generated_tokens));
  std::unique_lock lock = options.logprobs ? std::unique_lock(writing_) : std::unique_lock<std::mutex>();
  const std::string rest = reply.finish(usage);
  lock = {};
  if (!connection.streaming()) return connection.respond(200, kJson, rest);
  exchange.send(rest);
  connection.end_stream(true);
}

}  // namespace longreach::tools
