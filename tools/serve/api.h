#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "tools/commands.h"
#include "tools/serve/api_error.h"
#include "tools/serve/connection.h"
#include "tools/serve/metrics.h"
#include "tools/serve/request.h"
#include "tools/serve/routes.h"

namespace longreach::tools {

// The RAM that requests may take on their way to the engine, and while they wait there.
std::int64_t request_ram_bytes(std::int64_t max_body);

// Answers HTTP requests from a service, on any number of threads. That and the command must outlive it.
class Api {
 public:
  using Log = std::function<void(LogLevel, std::string_view)>;

  Api(Service& service, const ServeCommand& command, Log log);

  // Each request of a connection, in turn.
  void serve(Connection& connection);

 private:
  struct Exchange;
  struct Submission;
  using OnBytes = std::function<void(std::int64_t)>;

  void answer(Exchange& exchange);
  void fail(Exchange& exchange, const ApiError& error);
  void record(const Exchange& exchange);
  void require_key(const RequestHead& head) const;
  void require_model(std::string_view name) const;
  Json describe_model() const;
  void complete(Exchange& exchange, Endpoint endpoint);
  Submission submit(Exchange& exchange, Endpoint endpoint, std::string body, const OnBytes& on_fetched);
  std::vector<Attachment> read_images(std::vector<ImageLink> links, std::int64_t body_bytes,
                                      const OnBytes& on_fetched) const;

  Service& service_;
  const ServeCommand& command_;
  const std::string model_;
  const std::int64_t started_;
  Log log_;
  Metrics metrics_;
  std::atomic<std::int64_t> body_bytes_ = 0;  // Of the large requests that are not yet answered.
  // They take turns at each of these, which need the most RAM.
  std::mutex parsing_;
  std::mutex tokenizing_;
  std::mutex writing_;  // Of log-probabilities.
};

}  // namespace longreach::tools
