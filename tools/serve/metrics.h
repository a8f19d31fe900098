#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "engine/service.h"

namespace longreach::tools {

// What the server has done, in Prometheus's text format. Any thread may use it.
class Metrics {
 public:
  // `route` is one of the server's own, and never a client's text.
  void count_response(std::string_view route, int status);
  void count_first_token(double seconds);

  std::string write(const ServiceStats& stats) const;

 private:
  static constexpr std::array kBounds = {0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 15.0, 60.0, 300.0, 1800.0};

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, std::int64_t> responses_;
  std::array<std::int64_t, kBounds.size()> first_tokens_within_{};
  std::int64_t first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace longreach::tools
