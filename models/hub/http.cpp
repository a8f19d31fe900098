#include "models/hub/http.h"

#include <curl/curl.h>

#include <cctype>
#include <exception>
#include <new>
#include <utility>

#include "models/error.h"

namespace longreach::models {
namespace {

using Failure = HttpResponse::Failure;

Failure classify(CURLcode code) {
  switch (code) {
    case CURLE_OK:
      return Failure::kNone;
    case CURLE_OPERATION_TIMEDOUT:
      return Failure::kTimeout;
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return Failure::kCertificate;
    default:
      return Failure::kConnection;
  }
}

void check(CURLMcode code) {
  if (code != CURLM_OK) throw ModelError(std::string("libcurl failed: ") + curl_multi_strerror(code));
}

// One request, attached to a multi handle for as long as it lives.
class Transfer {
 public:
  Transfer(CURLM* multi, const HttpRequest& request, const std::string& certificates)
      : multi_(multi), request_(request) {
    if (!easy_) throw std::bad_alloc();
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "longreach");
    set(CURLOPT_NOBODY, request.body ? 0L : 1L);
    // Lengths and ranges must count the bytes of the file itself.
    set(CURLOPT_ACCEPT_ENCODING, "identity");
    if (request.first_byte > 0) set(CURLOPT_RANGE, (std::to_string(request.first_byte) + "-").c_str());
    if (!request.token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
    }
    if (!certificates.empty()) set(CURLOPT_CAINFO, certificates.c_str());
    set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.connect_timeout.count()));
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.silence_timeout.count()));
    set(CURLOPT_NOSIGNAL, 1L);
    // Otherwise a timeout or a cancellation waits for a name lookup that hangs.
    set(CURLOPT_QUICK_EXIT, 1L);
    set(CURLOPT_BUFFERSIZE, 256L << 10);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_HEADERFUNCTION, &receive<&Transfer::on_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &receive<&Transfer::on_body>);
    set(CURLOPT_WRITEDATA, this);
    check(curl_multi_add_handle(multi_, easy_.get()));
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { curl_multi_remove_handle(multi_, easy_.get()); }

  // The loop is ours and not libcurl's, so `tick` runs outside its frames and even while nothing arrives.
  HttpResponse run(const Tick& tick) {
    for (int running = 1;;) {
      check(curl_multi_perform(multi_, &running));
      if (thrown_) std::rethrow_exception(thrown_);
      if (running == 0) break;
      tick();
      check(curl_multi_poll(multi_, nullptr, 0, kTickInterval.count(), nullptr));
    }
    int queued = 0;
    const CURLMsg* done = curl_multi_info_read(multi_, &queued);
    const CURLcode code = done != nullptr ? done->data.result : CURLE_GOT_NOTHING;
    response_.failure = classify(code);
    response_.reason = curl_easy_strerror(code);
    const char* redirect = nullptr;
    curl_easy_getinfo(easy_.get(), CURLINFO_REDIRECT_URL, &redirect);
    if (code == CURLE_OK && redirect != nullptr) response_.redirect = redirect;
    curl_off_t seconds = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RETRY_AFTER, &seconds);
    response_.retry_after = std::chrono::seconds(seconds);
    return std::move(response_);
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(easy_.get(), option, value);
    if (code != CURLE_OK) throw ModelError(std::string("libcurl failed: ") + curl_easy_strerror(code));
  }

  // An exception must not unwind through C, so it is held until libcurl has returned.
  template <void (Transfer::*Handler)(std::string_view)>
  static std::size_t receive(char* data, std::size_t /*one*/, std::size_t size, void* self) noexcept {
    auto* transfer = static_cast<Transfer*>(self);
    try {
      (transfer->*Handler)({data, size});
      return size;
    } catch (...) {
      transfer->thrown_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  void on_header(std::string_view line) {
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &response_.status);
    const std::size_t colon = line.find(':');
    const std::size_t first = line.find_first_not_of(" \t\r\n", colon + 1);
    if (colon == std::string_view::npos || first == std::string_view::npos) return;
    std::string name(line.substr(0, colon));
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    response_.headers[name] = line.substr(first, line.find_last_not_of(" \t\r\n") + 1 - first);
  }

  void on_body(std::string_view bytes) {
    if (response_.succeeded() && request_.body) request_.body(response_, bytes);
  }

  CURLM* multi_;
  const HttpRequest& request_;
  HttpResponse response_;
  std::exception_ptr thrown_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

std::string HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

void HttpClient::Close::operator()(void* multi) const { curl_multi_cleanup(multi); }

HttpClient::HttpClient(std::string certificates) : certificates_(std::move(certificates)) {}

HttpResponse HttpClient::send(const HttpRequest& request, const Tick& tick) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started == CURLE_OK && !multi_) multi_.reset(curl_multi_init());
  if (!multi_) throw ModelError("libcurl failed to start");
  return Transfer(multi_.get(), request, certificates_).run(tick);
}

}  // namespace longreach::models
