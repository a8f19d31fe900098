#include "tools/serve/access.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <unistd.h>

#include <climits>
#include <optional>

#include "tools/serve/api_error.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

const std::string kAnyone = "*";
// Public DNS has none of these. The last two are what Docker and Podman call the machine that runs them.
const std::set<std::string> kLocalHosts = {"localhost", "host.docker.internal", "host.containers.internal"};

// Whether it has only letters in lower case, digits and `others`, and is not empty.
bool is_spelled_with(std::string_view text, const std::string& others) {
  return !text.empty() &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789" + others) == std::string_view::npos;
}

bool is_ip_literal(const std::string& name) {
  in6_addr address{};
  if (!name.starts_with('[') || !name.ends_with(']')) return inet_pton(AF_INET, name.c_str(), &address) == 1;
  // A zone may follow the address.
  return inet_pton(AF_INET6, name.substr(1, name.find_first_of("%]") - 1).c_str(), &address) == 1;
}

struct Authority {
  std::string name;  // In lower case, and without a final dot.
  std::string port;  // It may be empty.

  bool operator==(const Authority&) const = default;
};

std::optional<Authority> split_authority(std::string_view text) {
  const std::size_t colon = text.find(':', text.starts_with('[') ? text.find(']') : 0);
  Authority authority{lower_ascii(text.substr(0, colon)),
                      std::string(colon != std::string_view::npos ? text.substr(colon + 1) : "")};
  if (authority.name.ends_with('.')) authority.name.pop_back();
  if (authority.port.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  if (!is_spelled_with(authority.name, "-._") && !is_ip_literal(authority.name)) return std::nullopt;
  return authority;
}

// As a browser writes it: without the scheme's default port.
std::optional<std::string> serialize_origin(std::string_view url) {
  const std::size_t colon = url.find("://");
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string scheme = lower_ascii(url.substr(0, colon));
  const std::optional<Authority> authority = split_authority(url.substr(colon + 3));
  if (!authority || !is_spelled_with(scheme, "+-.")) return std::nullopt;
  const auto& [name, port] = *authority;
  const bool implied =
      port.empty() || (scheme == "http" && port == "80") || (scheme == "https" && port == "443");
  return fmt::format("{}://{}{}", scheme, name, implied ? "" : ":" + port);
}

// A proxy may have added TLS.
bool is_same_origin(const RequestHead& head) {
  const std::optional<std::string> origin = serialize_origin(head.origin.value_or(""));
  return origin && (origin == serialize_origin("http://" + head.host) ||
                    origin == serialize_origin("https://" + head.host));
}

}  // namespace

std::string parse_origin(std::string_view url) {
  if (url == kAnyone) return kAnyone;
  if (url == "null")
    throw std::invalid_argument(
        "any web page can send the origin null. Serve yours over http, and allow that");
  if (const auto origin = serialize_origin(url.substr(0, url.size() - (url.ends_with('/') ? 1 : 0))))
    return *origin;
  throw std::invalid_argument(
      fmt::format("expected an origin with no path, such as http://localhost:3000, or *, found '{}'", url));
}

std::string parse_host(std::string_view name) {
  if (name == kAnyone) return kAnyone;
  if (const auto authority = split_authority(name)) return authority->name;
  throw std::invalid_argument(fmt::format("expected a name such as llm.example.com, or *, found '{}'", name));
}

AccessPolicy::AccessPolicy(const ServeCommand& command, bool loopback)
    : origins_(command.allowed_origins), hosts_(command.allowed_hosts) {
  hosts_.insert(kLocalHosts.begin(), kLocalHosts.end());
  if (const auto listened = split_authority(command.host)) hosts_.insert(listened->name);
  char own[HOST_NAME_MAX + 1] = "";
  if (loopback || gethostname(own, HOST_NAME_MAX) != 0) return;
  const std::string name = lower_ascii(own);
  const std::string first_label = name.substr(0, name.find('.'));
  hosts_.insert({name, first_label, first_label + ".local"});
}

// A browser always sends a Host, and an address cannot be rebound.
void AccessPolicy::require_host(const RequestHead& head) const {
  if (head.host.empty() || hosts_.contains(kAnyone)) return;
  const std::optional<Authority> host = split_authority(head.host);
  if (host &&
      (hosts_.contains(host->name) || host->name.ends_with(".localhost") || is_ip_literal(host->name)))
    return;
  throw ApiError(403,
                 fmt::format("The host '{}' is not allowed. Use the server's IP address, or start it with "
                             "--allow-host for that name.",
                             brief(head.host)),
                 "host_not_allowed");
}

void AccessPolicy::require_origin(const RequestHead& head) const {
  if (!head.origin || origins_.contains(kAnyone) || is_same_origin(head) ||
      origins_.contains(serialize_origin(*head.origin).value_or("")))
    return;
  throw ApiError(403,
                 fmt::format("Web pages of the origin '{}' may not use this server. If you trust them, start "
                             "it with --allow-origin.",
                             brief(*head.origin)),
                 "origin_not_allowed");
}

std::string AccessPolicy::cors_headers(const RequestHead& head) const {
  // Only the option's own text is sent back.
  auto allowed = origins_.find(kAnyone);
  if (allowed == origins_.end())
    allowed = origins_.find(serialize_origin(head.origin.value_or("")).value_or(""));
  if (!head.origin || allowed == origins_.end()) return "Vary: Origin\r\n";
  return fmt::format(
      "Vary: Origin\r\nAccess-Control-Allow-Origin: {}\r\n"
      "Access-Control-Expose-Headers: Retry-After, WWW-Authenticate\r\n",
      *allowed);
}

bool is_preflight(const RequestHead& head) {
  return head.method == "OPTIONS" && head.origin && !head.requested_method.empty();
}

// A wildcard would not cover Authorization, and OpenAI's client adds headers of its own.
std::string preflight_headers(const RequestHead& head) {
  const std::string requested = lower_ascii(head.requested_headers);
  return fmt::format(
      "Vary: Access-Control-Request-Headers\r\nAccess-Control-Allow-Methods: GET, HEAD, POST, DELETE\r\n"
      "Access-Control-Allow-Headers: {}\r\nAccess-Control-Allow-Private-Network: true\r\n"
      "Access-Control-Max-Age: 600\r\n",
      is_spelled_with(requested, "-_., ") ? requested : "authorization, content-type");
}

}  // namespace longreach::tools
