#pragma once

#include <chrono>
#include <string>

#include "tools/descriptor.h"

namespace longreach::tools {

// A TCP port. Failures are std::runtime_error.
class Listener {
 public:
  // Takes the address, so that a mistake shows before the model is loaded. With port 0, any that is free.
  Listener(const std::string& host, int port);

  // Until then, connections are refused.
  void listen();
  // A socket that does not block, or none if nobody came in time.
  Descriptor accept(std::chrono::milliseconds patience);

  const std::string& url() const { return url_; }
  bool is_loopback() const { return loopback_; }

 private:
  Descriptor socket_;
  std::string url_;
  bool loopback_ = false;
};

}  // namespace longreach::tools
