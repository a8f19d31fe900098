#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tools/descriptor.h"
#include "tools/serve/api_error.h"

namespace longreach::tools {

// A client is slow once it is so far behind a brisk pace. It then gives way if the server is short of
// connections or of memory.
inline constexpr double kSlowSeconds = 1;
// Bodies up to this never wait for each other, and are never refused for want of memory.
inline constexpr std::int64_t kSmallBody = 32 << 10;

// The client has closed the connection, or has stopped reading from it.
struct ClientGone : std::exception {};

// How far a server is with shutting down.
enum class Closing : std::uint8_t { kNo, kWhenIdle, kNow };

// What a server tells its connections.
struct ServerState {
  std::atomic<Closing> closing = Closing::kNo;
  std::atomic<bool> crowded = false;  // While it is, idle and slow connections are closed.
};

struct RequestHead {
  // Of the query.
  std::optional<std::string> parameter(const std::string& name) const;

  std::string method;
  std::string path;  // Decoded, and without its query.
  std::map<std::string, std::string> query;
  std::string content_type;
  std::string accept;
  std::string authorization;
  std::string host;
  std::optional<std::string> origin;
  std::string requested_method;  // By a CORS preflight, as are the next.
  std::string requested_headers;
};

struct BodyLimit {
  std::int64_t bytes;
  const char* option;         // The one that sets it.
  std::int64_t overhead = 0;  // What a body may take beyond that, around the data that counts.
};

ApiError body_too_large(const BodyLimit& limit);

// One client's HTTP/1 connection, for one thread. Any call may throw ClientGone, and those that read throw
// ApiError for a request that is malformed, too large or too slow.
class Connection {
 public:
  // While it lasts, `on_wait` is called whenever the connection waits, at least ten times a second,
  // for its client. If that throws, a read throws the same, and a write ClientGone.
  class Watch {
   public:
    Watch(Connection& connection, std::function<void()> on_wait);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    Connection& connection_;
  };

  // `server` must outlive it.
  Connection(Descriptor socket, const ServerState& server);
  ~Connection();

  // Nothing once the connection is to serve no further request.
  std::optional<RequestHead> read_head();
  // If the request has said.
  std::optional<std::uint64_t> body_length() const;
  // Gives the body to `on_piece` as it comes. That may throw.
  void read_body(const BodyLimit& limit, const std::function<void(std::string_view)>& on_piece);

  // Each of the `headers` ends with CRLF.
  void respond(int status, std::string_view type, std::string_view body, std::string_view headers);

  // Sends more of a successful response whose length is not known. The first call settles its headers.
  void stream(std::string_view type, std::string_view text, std::string_view headers);
  bool streaming() const;
  // If it is not `whole`, the client sees a broken response.
  void end_stream(bool whole);

  // Also throws ApiError, once the server waits for its requests no longer.
  void require_client() const;
  // In sending the request, or once that has come, in taking the response.
  bool slow() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace longreach::tools
