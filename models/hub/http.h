#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace longreach::models {

// Called again and again during a wait, at least every kTickInterval. It may throw to end the wait.
using Tick = std::function<void()>;
inline constexpr std::chrono::milliseconds kTickInterval{100};

struct HttpResponse {
  enum class Failure { kNone, kConnection, kTimeout, kCertificate };

  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // Their names are in lower case.
  std::string redirect;                                     // An absolute URL, or empty.
  Failure failure = Failure::kNone;
  std::string reason;                  // Of the failure.
  std::chrono::seconds retry_after{};  // From that header, in either of its forms. 0 without it.

  std::string header(std::string_view name) const;
  bool succeeded() const { return failure == Failure::kNone && status / 100 == 2; }
};

struct HttpRequest {
  std::string url;
  std::string token;
  std::int64_t first_byte = 0;
  std::chrono::seconds connect_timeout{};
  std::chrono::seconds silence_timeout{};
  // Receives the body of a 2xx response, piece by piece, and may throw. Without it the request is a HEAD.
  std::function<void(const HttpResponse&, std::string_view bytes)> body;
};

// Sends one request at a time, on the caller's thread, and keeps connections open between them. It follows no
// redirect, so that the caller decides who sees a token.
class HttpClient {
 public:
  explicit HttpClient(std::string certificates);

  // A failure of the network is reported in the response; only the callbacks' exceptions are thrown.
  HttpResponse send(const HttpRequest& request, const Tick& tick);

 private:
  struct Close {
    void operator()(void* multi) const;
  };

  std::string certificates_;
  std::unique_ptr<void, Close> multi_;  // Made by the first request, as a cached model sends none.
};

}  // namespace longreach::models
