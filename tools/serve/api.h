#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>

#include "tools/commands.h"
#include "tools/serve/access.h"
#include "tools/serve/api_error.h"
#include "tools/serve/exchange.h"
#include "tools/serve/memory_budget.h"
#include "tools/serve/metrics.h"
#include "tools/serve/request.h"
#include "tools/serve/routes.h"

namespace longreach::tools {

// Answers HTTP requests from a service, on any number of threads. That and the command must outlive it.
class Api {
 public:
  using Log = std::function<void(LogLevel, std::string_view)>;

  Api(Service& service, const ServeCommand& command, AccessPolicy access, Log log);

  // Each request of a connection, in turn.
  void serve(Connection& connection);

 private:
  struct Submission;
  using OnBytes = std::function<void(std::int64_t)>;

  void answer(Exchange& exchange);
  void fail(Exchange& exchange, const ApiError& error);
  void record(const Exchange& exchange);
  void require_key(const RequestHead& head) const;
  void require_model(std::string_view name) const;
  Json describe_model() const;
  void complete(Exchange& exchange, Endpoint endpoint);
  void relay(Exchange& exchange, Submission submission, MemoryBudget::Lease& lease);
  Submission submit(Exchange& exchange, Endpoint endpoint, std::string body, const OnBytes& on_fetched);
  std::vector<Attachment> read_images(std::vector<ImageLink> links, std::int64_t body_bytes,
                                      const OnBytes& on_fetched) const;

  Service& service_;
  const ServeCommand& command_;
  const AccessPolicy access_;
  const std::string model_;
  const std::int64_t started_;
  Log log_;
  Metrics metrics_;
  MemoryBudget budget_;
  std::atomic<int> in_hand_ = 0;  // Requests that have arrived whole, and are not yet answered.
  // Large requests take turns at each of these, which need the most RAM.
  std::mutex parsing_;
  std::mutex tokenizing_;
};

}  // namespace longreach::tools
