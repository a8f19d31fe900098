#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "tools/serve/connection.h"
#include "tools/serve/routes.h"
#include "tools/stopwatch.h"

namespace longreach::tools {

inline constexpr std::string_view kJsonType = "application/json";

// A request and its response, for the connection's thread. Calls throw as the connection's do.
struct Exchange {
  // The whole response at once.
  void respond(std::string_view type, std::string_view body, std::string_view more_headers = {}) {
    connection.respond(status, type, body, headers + std::string(more_headers));
  }

  // Part of a successful response. It is sent once there is enough for a few packets.
  void write(std::string_view text) {
    constexpr std::size_t kBufferBytes = 16 << 10;
    if (unsent += text; unsent.size() >= kBufferBytes) flush();
  }

  void flush() {
    connection.stream(streams ? "text/event-stream" : kJsonType, unsent, headers);
    unsent.clear();
    silence = {};
  }

  // Ends what was written. If it is not `whole`, the client sees a broken response.
  void finish(bool whole) {
    if (!connection.streaming()) return respond(kJsonType, unsent);
    flush();
    connection.end_stream(whole);
  }

  // JSON may start with any amount of space, and an event stream may have comments.
  void keep_alive(double seconds) {
    connection.require_client();
    if (seconds <= 0 || !parsed || silence.seconds() < seconds) return;
    write(streams ? ": keep-alive\n\n" : "\n");
    flush();
  }

  Connection& connection;
  RequestHead head;
  std::string headers;  // Of any response to it.
  RouteMatch match;
  std::atomic<bool> streams = false;
  std::atomic<bool> parsed = false;             // Until then, the form of the response is not known.
  std::optional<std::int64_t> sequence_number;  // Of the next event, in a stream of the Responses API.
  int status = 200;
  std::string remark;  // For the log.
  std::string unsent;
  Stopwatch age;
  Stopwatch silence;
};

}  // namespace longreach::tools
