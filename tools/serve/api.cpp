#include "tools/serve/api.h"

#include <fmt/core.h>

#include "tools/serve/response_reply.h"
#include "tools/unicode.h"
#include "tools/web/page.h"

namespace longreach::tools {
namespace {

using enum Route::Kind;

constexpr int kClientGoneStatus = 499;  // As nginx logs it.

// In a time that does not tell where they differ.
bool same_secret(std::string_view given, std::string_view secret) {
  unsigned difference = given.size() != secret.size() ? 1 : 0;
  for (std::size_t i = 0; i < given.size(); ++i) difference |= given[i] ^ secret[i % secret.size()];
  return difference == 0;
}

// A browser that opens / gets the page, and any other client the list of routes.
std::optional<WebFile> web_file_for(const RequestHead& head, const RouteMatch& match) {
  if (!match.has_method) return std::nullopt;
  const bool opens_page = match.route->kind == kIndex && head.accept.find("text/html") != std::string::npos;
  return opens_page || match.route->kind == kWeb ? find_web_file(head.path) : std::nullopt;
}

}  // namespace

Api::Api(Service& service, const ServeCommand& command, AccessPolicy access,
         std::optional<std::int64_t> reading_ram_bytes, Log log)
    : service_(service),
      command_(command),
      access_(std::move(access)),
      models_(service, command.served_name.value_or(command.model)),
      log_(std::move(log)),
      extractor_(service.model(), command.input, reading_ram_bytes, command.max_body) {}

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
    exchange.write(!exchange.streams          ? body.line()
                   : exchange.sequence_number ? response_error_event(error, *exchange.sequence_number)
                                              : event_of(body));
    return exchange.finish(exchange.streams);
  }
  const std::string headers = error.status == 401   ? "WWW-Authenticate: Bearer\r\n"
                              : error.status == 405 ? fmt::format("Allow: {}\r\n", exchange.match.methods)
                              : error.status == 429 ? "Retry-After: 1\r\n"
                                                    : "";
  exchange.respond(kJsonType, body.line(), headers);
}

void Api::record(const Exchange& exchange) {
  const Route* route = exchange.match.route;
  metrics_.count_response(route != nullptr ? route->path : "other", exchange.status);
  // The web page asks for the last two again and again.
  const bool probe =
      route != nullptr && exchange.status == 200 &&
      (route->kind == kHealth || route->kind == kMetrics || route->kind == kFiles || route->kind == kFile);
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

void Api::answer(Exchange& exchange) {
  const RequestHead& head = exchange.head;
  const RouteMatch& match = exchange.match = match_route(head.method, head.path);
  const auto is = [&](Route::Kind kind) { return match.route != nullptr && match.route->kind == kind; };
  exchange.headers = access_.cors_headers(head) + (is(kIndex) ? "Vary: Accept\r\n" : "");
  // A probe may know the server by any name, and learns nothing.
  if (!is(kHealth)) access_.require_host(head);
  access_.require_origin(head);
  if (is_preflight(head)) {  // It never has the key.
    exchange.status = 204;
    return exchange.respond({}, {}, preflight_headers(head));
  }
  if (const std::optional<WebFile> file = web_file_for(head, match))
    return exchange.respond(file->type, file->bytes, file->headers);
  if (!is(kHealth) && !is(kWeb)) require_key(head);
  if (match.route == nullptr || (is(kWeb) && match.has_method))
    throw ApiError(404, fmt::format("There is no route {}. GET / lists them.", brief(head.path)));
  if (!match.has_method) throw ApiError(405, fmt::format("{} takes {}.", match.route->path, match.methods));
  dispatch(exchange);
}

// These hold little RAM, and do not wait for the engine.
void Api::dispatch(Exchange& exchange) {
  const std::string& argument = exchange.match.argument;
  switch (exchange.match.route->kind) {
    case kIndex:
      return exchange.respond(kJsonType, list_routes());
    case kHealth:
      return exchange.respond(kJsonType, Json::object({{"status", "ok"}}).line());
    case kMetrics:
      return exchange.respond("text/plain; version=0.0.4", metrics_.write(service_.stats()));
    case kOpenApi:
      return exchange.respond(kJsonType, describe_routes(command_.api_key.has_value()));
    case kModels:
      return exchange.respond(kJsonType, models_.list().line());
    case kModel:
      return exchange.respond(kJsonType, models_.describe(argument).line());
    case kUpload:
      return files_.upload(exchange);
    case kFiles:
      return files_.list(exchange);
    case kFile:
      return files_.describe(exchange, argument);
    case kDeleteFile:
      return files_.remove(exchange, argument);
    case kFileContent:
      return files_.send_content(exchange, argument);
    case kDeleteResponse:
      return responses_.remove(exchange, argument);
    default:
      InHand in_hand(intake_, exchange);
      return dispatch(in_hand);
  }
}

void Api::dispatch(InHand& in_hand) {
  const RouteMatch& match = in_hand.exchange.match;
  switch (match.route->kind) {
    case kChat:
      return completions_.answer(in_hand, Endpoint::kChat);
    case kCompletions:
      return completions_.answer(in_hand, Endpoint::kCompletions);
    case kRespond:
      return responses_.create(in_hand);
    case kResponse:
      return responses_.retrieve(in_hand, match.argument);
    case kInputItems:
      return responses_.list_input(in_hand, match.argument);
    case kEmbeddings:
      return pooling_.embed(in_hand);
    case kRerank:
      return pooling_.rerank(in_hand);
    case kTokenize:
      return tokens_.tokenize(in_hand);
    case kDetokenize:
      return tokens_.detokenize(in_hand);
    case kFileText:
      return files_.send_text(in_hand, match.argument);
    default:
      throw std::logic_error("a route has no handler");
  }
}

}  // namespace longreach::tools
