#pragma once

#include <set>
#include <string>
#include <string_view>

#include "tools/commands.h"
#include "tools/serve/connection.h"

namespace longreach::tools {

// The values of --allow-origin and --allow-host, as a browser would send them. Both throw
// std::invalid_argument.
std::string parse_origin(std::string_view url);
std::string parse_host(std::string_view name);

// Keeps web pages from using the server through a visitor's browser: by Origin against requests across sites,
// and by Host against DNS rebinding. It is immutable, so any thread may use it.
class AccessPolicy {
 public:
  // If the server listens beyond `loopback`, the machine's own name is allowed too.
  AccessPolicy(const ServeCommand& command, bool loopback);

  // Both throw ApiError with 403.
  void require_host(const RequestHead& head) const;
  void require_origin(const RequestHead& head) const;

  // The CORS headers of any response to this request, each ending with CRLF.
  std::string cors_headers(const RequestHead& head) const;

 private:
  std::set<std::string> origins_;
  std::set<std::string> hosts_;
};

bool is_preflight(const RequestHead& head);
// What the response to a preflight has beside the CORS headers.
std::string preflight_headers(const RequestHead& head);

}  // namespace longreach::tools
