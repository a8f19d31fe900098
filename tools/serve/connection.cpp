#include "tools/serve/connection.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <chrono>
#include <limits>

#include "tools/quantity.h"
#include "tools/serve/percent.h"
#include "tools/stopwatch.h"

namespace longreach::tools {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::uint32_t kLongestHead = 16 << 10;
constexpr auto kIdleTime = 75s;  // Longer than clients and proxies keep a connection, so that they close it.
constexpr auto kCrowdedIdleTime = 1s;
constexpr auto kLingerTime = 2s;
constexpr auto kTick = 100ms;

// How far a client is behind two paces, in seconds. Waiting for it adds, and its bytes take away. Being ahead
// earns nothing, so a trickle after a burst falls behind as any trickle does.
class Lag {
 public:
  void wait(double seconds) {
    behind_brisk_ += seconds;
    behind_least_ += seconds;
  }
  void progress(std::int64_t bytes) {
    behind_brisk_ = std::max(behind_brisk_ - static_cast<double>(bytes) / kBriskPace, 0.0);
    behind_least_ = std::max(behind_least_ - static_cast<double>(bytes) / kLeastPace, 0.0);
  }

  bool slow() const { return behind_brisk_ >= kSlowSeconds; }
  bool stalled() const { return behind_least_ >= kStallSeconds; }

 private:
  // In bytes a second: 2 Mbit/s, and a telephone line.
  static constexpr double kBriskPace = 256 << 10;
  static constexpr double kLeastPace = 8 << 10;
  static constexpr double kStallSeconds = 30;

  double behind_brisk_ = 0;
  double behind_least_ = 0;
};

// A header that comes twice is one list, which no check of a single value accepts.
void append_field(std::string& list, boost::beast::string_view value) {
  list.append(list.empty() ? "" : ", ").append(value.data(), value.size());
}

std::map<std::string, std::string> query_of(std::string_view target) {
  std::map<std::string, std::string> query;
  for (std::size_t at = target.find('?'); at != std::string_view::npos;) {
    const std::size_t end = target.find('&', ++at);
    const std::string_view pair = target.substr(at, end - at);
    if (const std::size_t equals = pair.find('='); equals != std::string_view::npos)
      query[percent_decode(pair.substr(0, equals))] = percent_decode(pair.substr(equals + 1));
    at = end;
  }
  return query;
}

// Keeps what is needed of a request.
class Parser final : public http::basic_parser<true> {
 public:
  Parser() {
    header_limit(kLongestHead);
    body_limit(std::numeric_limits<std::uint64_t>::max());
  }

  RequestHead head;
  std::string body;
  bool modern = true;  // HTTP/1.1
  bool expects_continue = false;

 private:
  using View = boost::beast::string_view;

  void on_request_impl(http::verb /*verb*/, View method, View target, int version,
                       error_code& /*error*/) override {
    const std::string_view whole(target.data(), target.size());
    head = {std::string(method), percent_decode(whole.substr(0, whole.find('?'))), query_of(whole)};
    modern = version >= 11;
  }
  void on_field_impl(http::field name, View /*spelled*/, View value, error_code& /*error*/) override {
    if (name == http::field::authorization) head.authorization = std::string(value);
    if (name == http::field::content_type) head.content_type = std::string(value);
    if (name == http::field::accept) append_field(head.accept, value);
    if (name == http::field::host) append_field(head.host, value);
    if (name == http::field::origin) append_field(head.origin ? *head.origin : head.origin.emplace(), value);
    if (name == http::field::access_control_request_method) append_field(head.requested_method, value);
    if (name == http::field::access_control_request_headers) append_field(head.requested_headers, value);
    if (name == http::field::expect) expects_continue = boost::beast::iequals(value, "100-continue");
  }
  std::size_t on_body_impl(View bytes, error_code& /*error*/) override {
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t /*left*/, View bytes, error_code& error) override {
    return on_body_impl(bytes, error);
  }
  void on_response_impl(int /*status*/, View /*reason*/, int /*version*/, error_code& /*error*/) override {}
  void on_header_impl(error_code& /*error*/) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, error_code& /*error*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, View /*extensions*/, error_code& /*error*/) override {}
  void on_finish_impl(error_code& /*error*/) override {}
};

}  // namespace

std::optional<std::string> RequestHead::parameter(const std::string& name) const {
  const auto found = query.find(name);
  return found != query.end() ? std::optional(found->second) : std::nullopt;
}

ApiError body_too_large(const BodyLimit& limit) {
  return {413, fmt::format("A request's body may take {} at most. Send less, or raise the server's {}.",
                           format_size(limit.bytes), limit.option)};
}

class Connection::State {
 public:
  State(Descriptor socket, const ServerState& server) : socket_(std::move(socket)), server_(server) {}

  // Closing a socket that has unread bytes would reset it, and the response could be lost.
  void linger() {
    shutdown(socket_.get(), SHUT_WR);
    const auto deadline = Clock::now() + kLingerTime;
    while (parser && !parser->is_done() && !too_slow() &&
           receive(deadline, Closing::kNow) == Received::kBytes)
      input_.clear();
  }

  bool await_request() {
    const auto deadline = Clock::now() + kIdleTime;
    while (input_.empty() &&
           receive(Clock::now() + kCrowdedIdleTime, Closing::kWhenIdle) == Received::kNothing) {
      if (crowded() || server_.closing != Closing::kNo || Clock::now() > deadline) break;
    }
    return !input_.empty();
  }

  bool crowded() const { return server_.crowded; }
  bool closing_now() const { return server_.closing == Closing::kNow; }

  // Gives the parser some bytes, or waits for more.
  void parse() {
    error_code error = http::error::need_more;
    if (!input_.empty()) input_.erase(0, parser->put(boost::asio::buffer(input_), error));
    if (!error) return;
    if (error == http::error::header_limit ||
        (error == http::error::need_more && input_.size() > kLongestHead))
      throw ApiError(431,
                     fmt::format("The request's headers may take {} at most.", format_size(kLongestHead)));
    if (error != http::error::need_more)
      throw ApiError(400, fmt::format("The request is not valid HTTP/1.1: {}.", error.message()));
    if (!await_client(POLLIN)) throw ApiError(408, "The request arrived too slowly. Try again.");
    if (take() == Received::kEnd) throw ClientGone();
  }

  void send(std::string_view bytes) try {
    while (!bytes.empty()) {
      const ssize_t sent = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent >= 0) {
        bytes.remove_prefix(sent);
        lag.progress(sent);
      } else if (errno != EAGAIN || !await_client(POLLOUT)) {
        throw ClientGone();
      }
    }
  } catch (const std::exception&) {  // No error can follow a part of these bytes.
    throw ClientGone();
  }

  std::string head(int status, std::string_view type, std::string_view headers) {
    reusable = parser->is_done() && parser->modern && parser->keep_alive() &&
               server_.closing == Closing::kNo && !crowded();
    const auto reason = http::obsolete_reason(http::int_to_status(status));
    return fmt::format("HTTP/1.1 {} {}\r\n{}{}{}\r\n", status, std::string_view(reason.data(), reason.size()),
                       type.empty() ? "" : fmt::format("Content-Type: {}\r\n", type), headers,
                       reusable ? "" : "Connection: close\r\n");
  }

  bool hung_up() const {
    pollfd request{socket_.get(), POLLRDHUP, 0};
    return poll(&request, 1, 0) > 0;
  }

  std::optional<Parser> parser;
  bool reusable = true;
  bool streaming = false;
  Lag lag;
  std::function<void()> on_wait;

 private:
  enum class Received : std::uint8_t { kBytes, kEnd, kNothing };

  bool too_slow() const { return lag.stalled() || (lag.slow() && crowded()); }

  // Waits a tick at most.
  bool ready(short events) const {
    pollfd request{socket_.get(), events, 0};
    return poll(&request, 1, static_cast<int>(kTick.count())) > 0;
  }

  // The same, on the client's account. False if it is to be waited for no longer.
  bool await_client(short events) {
    if (too_slow() || closing_now()) return false;
    if (on_wait) on_wait();
    const Stopwatch waiting;
    ready(events);
    lag.wait(waiting.seconds());
    return true;
  }

  Received take() {
    char bytes[16 << 10];
    const ssize_t count = recv(socket_.get(), bytes, sizeof bytes, 0);
    if (count < 0 && errno == EAGAIN) return Received::kNothing;
    if (count <= 0) return Received::kEnd;
    input_.append(bytes, count);
    return Received::kBytes;
  }

  // It gives up early once the server is as far as `until`.
  Received receive(Clock::time_point deadline, Closing until) {
    Received received = Received::kNothing;
    while (received == Received::kNothing && Clock::now() < deadline && server_.closing < until) {
      if (ready(POLLIN)) received = take();
    }
    return received;
  }

  Descriptor socket_;
  const ServerState& server_;
  std::string input_;
};

Connection::Watch::Watch(Connection& connection, std::function<void()> on_wait) : connection_(connection) {
  connection_.state_->on_wait = std::move(on_wait);
}

Connection::Watch::~Watch() { connection_.state_->on_wait = nullptr; }

Connection::Connection(Descriptor socket, const ServerState& server)
    : state_(std::make_unique<State>(std::move(socket), server)) {}

Connection::~Connection() { state_->linger(); }

std::optional<RequestHead> Connection::read_head() {
  if (!std::exchange(state_->reusable, false) || !state_->await_request()) return std::nullopt;
  const Parser& parser = state_->parser.emplace();
  state_->lag = {};
  while (!parser.is_header_done()) state_->parse();
  return parser.head;
}

std::optional<std::uint64_t> Connection::body_length() const {
  const auto length = state_->parser->content_length();
  return length ? std::optional(*length) : std::nullopt;
}

void Connection::read_body(const BodyLimit& limit, const std::function<void(std::string_view)>& on_piece) {
  Parser& parser = *state_->parser;
  const auto require_within_limit = [&](std::uint64_t bytes) {
    if (std::cmp_greater(bytes, limit.bytes + limit.overhead)) throw body_too_large(limit);
  };
  require_within_limit(body_length().value_or(0));
  if (parser.expects_continue && parser.modern) state_->send("HTTP/1.1 100 Continue\r\n\r\n");
  for (std::uint64_t bytes = 0; !parser.is_done(); parser.body.clear()) {
    state_->parse();
    require_within_limit(bytes += parser.body.size());
    state_->lag.progress(std::ssize(parser.body));
    on_piece(parser.body);
  }
  state_->lag = {};
}

void Connection::respond(int status, std::string_view type, std::string_view body, std::string_view headers) {
  const std::string length = status == 204 ? "" : fmt::format("Content-Length: {}\r\n", body.size());
  std::string response = state_->head(status, type, std::string(headers) + length);
  if (state_->parser->head.method != "HEAD") response += body;
  state_->send(response);
}

void Connection::stream(std::string_view type, std::string_view text, std::string_view headers) {
  const bool chunked = state_->parser->modern;
  std::string bytes;
  if (!std::exchange(state_->streaming, true)) {
    // The second keeps nginx from holding the stream back.
    bytes = state_->head(200, type,
                         fmt::format("Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n{}{}", headers,
                                     chunked ? "Transfer-Encoding: chunked\r\n" : ""));
  }
  if (!text.empty() && state_->parser->head.method != "HEAD")
    bytes += chunked ? fmt::format("{:x}\r\n{}\r\n", text.size(), text) : std::string(text);
  state_->send(bytes);
}

bool Connection::streaming() const { return state_->streaming; }

void Connection::end_stream(bool whole) {
  state_->streaming = false;
  state_->reusable &= whole;
  if (whole && state_->parser->modern && state_->parser->head.method != "HEAD") state_->send("0\r\n\r\n");
}

bool Connection::slow() const { return state_->lag.slow(); }

void Connection::require_client() const {
  if (state_->hung_up()) throw ClientGone();
  if (state_->closing_now()) throw ApiError(503, "The server is shutting down.");
}

}  // namespace longreach::tools
