#include "tools/serve/image_url.h"

#include <curl/curl.h>
#include <fmt/core.h>

#include <exception>
#include <memory>
#include <stdexcept>

#include "tools/base64.h"
#include "tools/serve/address.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kLongestUrl = 8 << 10;
constexpr const char* kInline = "Send the image as a data URL";

class Fetch {
 public:
  Fetch(const std::string& url, const FetchLimits& limits) : limits_(limits) {
    if (!easy_) throw std::bad_alloc();
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(limits.deadline - std::chrono::steady_clock::now());
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
    set(CURLOPT_PROXY, "");
    set(CURLOPT_USERAGENT, "longreach");
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, long{kMostRedirects});
    set(CURLOPT_TIMEOUT_MS, std::max<long>(left.count(), 1));
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_QUICK_EXIT, 1L);  // Otherwise the timeout waits for a name lookup that hangs.
    set(CURLOPT_OPENSOCKETFUNCTION, open_socket);
    set(CURLOPT_OPENSOCKETDATA, this);
    set(CURLOPT_WRITEFUNCTION, receive);
    set(CURLOPT_WRITEDATA, this);
  }

  std::string run() && {
    const CURLcode code = curl_easy_perform(easy_.get());
    if (thrown_) std::rethrow_exception(thrown_);
    if (code != CURLE_OK) throw std::invalid_argument(explain(code));
    return std::move(bytes_);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(easy_.get(), option, value); code != CURLE_OK)
      throw std::runtime_error(fmt::format("libcurl failed: {}", curl_easy_strerror(code)));
  }

  // The rule is held to the very address that is about to be called, after each lookup and each redirect.
  static curl_socket_t open_socket(void* self, curlsocktype /*purpose*/, curl_sockaddr* address) {
    Fetch& fetch = *static_cast<Fetch*>(self);
    fetch.refused_ = fetch.limits_.policy != UrlPolicy::kAny && !is_public(address->addr);
    return fetch.refused_ ? CURL_SOCKET_BAD
                          : socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  }

  // An exception must not unwind through C, so it is held until libcurl has returned.
  static std::size_t receive(char* data, std::size_t /*one*/, std::size_t size, void* self) noexcept {
    Fetch& fetch = *static_cast<Fetch*>(self);
    try {
      fetch.limits_.on_bytes(static_cast<std::int64_t>(size));
      fetch.bytes_.append(data, size);
      return size;
    } catch (...) {
      fetch.thrown_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  std::string explain(CURLcode code) const {
    if (refused_)
      return fmt::format("the address is not a public one. {}, or start the server with --image-urls any",
                         kInline);
    if (code == CURLE_OPERATION_TIMEDOUT)
      return fmt::format("the fetch took too long. {}, or raise the server's --image-timeout", kInline);
    if (code == CURLE_TOO_MANY_REDIRECTS)
      return fmt::format("it has over {} redirects. Give the image's own URL", kMostRedirects);
    long status = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
    return fmt::format("the fetch failed: {}. Check the URL", code == CURLE_HTTP_RETURNED_ERROR
                                                                  ? fmt::format("status {}", status)
                                                                  : curl_easy_strerror(code));
  }

  const FetchLimits& limits_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
  std::string bytes_;
  bool refused_ = false;
  std::exception_ptr thrown_;
};

}  // namespace

bool is_data_url(std::string_view url) { return lower_ascii(url.substr(0, 5)) == "data:"; }

std::string read_data_url(std::string_view url) {
  const std::size_t comma = url.find(',');
  std::optional<std::string> bytes;
  if (comma < kLongestUrl && lower_ascii(url.substr(0, comma)).ends_with(";base64"))
    bytes = from_base64(url.substr(comma + 1));
  if (!bytes) throw std::invalid_argument("expected a data URL such as data:image/png;base64,iVBOR...");
  return std::move(*bytes);
}

std::string read_image_url(std::string_view url, const FetchLimits& limits) {
  if (is_data_url(url)) return read_data_url(url);
  const std::string start = lower_ascii(url.substr(0, 8));
  if ((!start.starts_with("http://") && !start.starts_with("https://")) || url.size() > kLongestUrl ||
      url.find('\0') != std::string_view::npos)
    throw std::invalid_argument(
        fmt::format("expected an http or https URL of up to {} bytes; the server reads no file. {}",
                    kLongestUrl, kInline));
  if (limits.policy == UrlPolicy::kNone)
    throw std::invalid_argument(fmt::format("this server fetches nothing. {}", kInline));
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) throw std::runtime_error("libcurl failed to start");
  return Fetch(std::string(url), limits).run();
}

}  // namespace longreach::tools
