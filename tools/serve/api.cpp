#include "tools/serve/api.h"

#include <fmt/core.h>

#include <ctime>
#include <future>
#include <random>

#include "tools/quantity.h"
#include "tools/serve/reply.h"
#include "tools/serve/server.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using enum Route::Kind;

constexpr int kClientGoneStatus = 499;  // As nginx logs it.
constexpr std::chrono::milliseconds kPatience(50);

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

// Counts a request for as long as it lasts.
class InHand {
 public:
  explicit InHand(std::atomic<int>& count) : count_(count) {
    if (++count_ <= kCrowd) return;
    --count_;
    throw QueueFull(fmt::format("The server has {} requests in hand. Try again soon.", kCrowd));
  }
  InHand(const InHand&) = delete;
  InHand& operator=(const InHand&) = delete;
  ~InHand() { --count_; }

 private:
  std::atomic<int>& count_;
};

}  // namespace

struct Api::Submission {
  Ticket ticket;
  ReplyOptions reply;
};

Api::Api(Service& service, const ServeCommand& command, AccessPolicy access, Log log)
    : service_(service),
      command_(command),
      access_(std::move(access)),
      model_(command.served_name.value_or(command.model)),
      started_(std::time(nullptr)),
      log_(std::move(log)),
      budget_(command.max_body) {}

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
  // Whoever runs the server must see which origin or host to allow.
  if (error.status >= 500 || error.status == 403) exchange.remark = brief(error.what());
  record(exchange);
  const Json body = error_as_json(error);
  if (exchange.connection.streaming()) {
    // The status has gone out. An event can carry the error, but a whole JSON body would pass for an answer.
    exchange.write(exchange.streams ? event_of(body) : body.line());
    return exchange.finish(exchange.streams);
  }
  const std::string headers = error.status == 401   ? "WWW-Authenticate: Bearer\r\n"
                              : error.status == 405 ? fmt::format("Allow: {}\r\n", exchange.route->method)
                              : error.status == 429 ? "Retry-After: 1\r\n"
                                                    : "";
  exchange.respond(kJsonType, body.line(), headers);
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
  const RequestHead& head = exchange.head;
  const std::string& path = head.path;
  const Route* route = exchange.route = find_route(path);
  // A probe may know the server by any name, and learns nothing.
  const bool guarded = route == nullptr || route->kind != kHealth;
  exchange.headers = access_.cors_headers(head);
  if (guarded) access_.require_host(head);
  access_.require_origin(head);
  if (is_preflight(head)) {  // It never has the key.
    exchange.status = 204;
    return exchange.respond({}, {}, preflight_headers(head));
  }
  if (guarded) require_key(head);
  if (route == nullptr)
    throw ApiError(404, fmt::format("There is no route {}. GET / lists them.", brief(path)));
  if ((head.method == "HEAD" ? "GET" : head.method) != route->method)
    throw ApiError(405, fmt::format("{} takes {}.", route->path, route->method));

  switch (route->kind) {
    case kIndex:
      return exchange.respond(kJsonType, list_routes());
    case kHealth:
      return exchange.respond(kJsonType, Json::object({{"status", "ok"}}).line());
    case kMetrics:
      return exchange.respond("text/plain; version=0.0.4", metrics_.write(service_.stats()));
    case kOpenApi:
      return exchange.respond(kJsonType, describe_routes(command_.api_key.has_value()));
    case kModels:
      return exchange.respond(
          kJsonType,
          Json::object({{"object", "list"}, {"data", Json::array(std::vector{describe_model()})}}).line());
    case kModel:
      if (model_in(path) != model_ + "/") require_model(model_in(path));
      return exchange.respond(kJsonType, describe_model().line());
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
    throw ApiError(
        400,
        "This model " + service_.why_text_alone() + ". Leave out the image_url, or serve a model that sees.",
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
  RequestDefaults defaults{command_.sampling, service_.usual_reread(), service_.tool_form(),
                           &service_.model()};
  defaults.sampling.temperature =
      command_.temperature.value_or(service_.temperature().value_or(command_.sampling.temperature));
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
  MemoryBudget::Lease lease(budget_);
  const OnBytes grow = std::bind_front(&MemoryBudget::Lease::add_body, &lease);
  std::string body = [&] {
    const Connection::Watch watch(connection, [&] { lease.set_slow(connection.slow()); });
    return connection.read_body(command_.max_body, grow);
  }();
  lease.set_slow(false);
  const InHand counted(in_hand_);
  exchange.silence = {};
  // Tokenizing a long text takes seconds, in which this thread looks after the client.
  auto submitting =
      std::async(std::launch::async, &Api::submit, this, std::ref(exchange), endpoint, std::move(body), grow);
  while (submitting.wait_for(kPatience) != std::future_status::ready)
    exchange.keep_alive(command_.keep_alive_seconds);
  relay(exchange, submitting.get(), lease);
}

// The engine waits for no client, so all that it has made and the client has not taken counts in the lease.
void Api::relay(Exchange& exchange, Submission submission, MemoryBudget::Lease& lease) {
  Ticket& ticket = submission.ticket;
  Reply reply(service_, std::move(submission.reply), model_, std::bind_front(&Exchange::write, &exchange));
  std::int64_t collected_bytes = 0;  // Of updates between the ticket and the reply.
  const auto account = [&] {
    lease.set_slow(exchange.connection.slow());
    lease.hold_output(ticket.held_bytes() + collected_bytes + reply.held_bytes());
  };
  const Connection::Watch watch(exchange.connection, account);

  if (exchange.streams) exchange.flush();
  for (bool begun = false; !ticket.done(); account()) {
    std::vector<Update> updates = ticket.wait(kPatience);
    if (!updates.empty() && !std::exchange(begun, true)) metrics_.count_first_token(exchange.age.seconds());
    collected_bytes = static_cast<std::int64_t>(updates.capacity() * sizeof(Update));
    for (const Update& update : updates) collected_bytes += update.heap_bytes();
    for (Update& update : updates) {
      collected_bytes -= update.heap_bytes();
      reply.add(std::move(update));
    }
    exchange.unsent.empty() ? exchange.keep_alive(command_.keep_alive_seconds) : exchange.flush();
    collected_bytes = 0;
  }
  const Usage usage = ticket.usage();
  exchange.remark =
      fmt::format("{} tokens of prompt, {} cached, {} generated", format_count(usage.prompt_tokens),
                  format_count(usage.cached_tokens), format_count(usage.generated_tokens));
  reply.finish(usage);
  exchange.finish(true);
}

}  // namespace longreach::tools
