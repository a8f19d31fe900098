#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tools/descriptor.h"

namespace longreach::tools {

// The client has closed the connection, or has stopped reading from it.
struct ClientGone : std::exception {};

// How far a server is with shutting down.
enum class Closing : std::uint8_t { kNo, kWhenIdle, kNow };

// What a server tells its connections.
struct ServerState {
  std::atomic<Closing> closing = Closing::kNo;
  std::atomic<bool> crowded = false;  // While it is, none is kept open for a further request.
};

struct RequestHead {
  std::string method;
  std::string path;  // Decoded, and without its query.
  std::string authorization;
};

// One client's HTTP/1 connection, for one thread. Any call may throw ClientGone, and those that read throw
// ApiError for a request that is malformed, too large or too slow.
class Connection {
 public:
  // `server` must outlive it.
  Connection(Descriptor socket, const ServerState& server);
  ~Connection();

  // Nothing once the connection is to serve no further request.
  std::optional<RequestHead> read_head();
  // `on_growth` is told of each addition, and may throw.
  std::string read_body(std::int64_t limit, const std::function<void(std::int64_t)>& on_growth);

  // Each of the `headers` ends with CRLF.
  void respond(int status, std::string_view type, std::string_view body, std::string_view headers = {});

  // Sends more of a successful response whose length is not known. The first call settles its type.
  void stream(std::string_view type, std::string_view text);
  bool streaming() const;
  // If it is not `whole`, the client sees a broken response.
  void end_stream(bool whole);

  void require_client() const;
  bool crowded() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace longreach::tools
