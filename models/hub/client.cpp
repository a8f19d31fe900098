#include "models/hub/client.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "models/printable.h"

namespace longreach::models {
namespace {

using Failure = HttpResponse::Failure;

constexpr int kMaxRedirects = 10;
// Twice the window of the hub's rate limits.
constexpr std::chrono::seconds kLongestWait{600};
constexpr std::int64_t kMaxFileBytes = std::int64_t{1} << 60;
// The hub puts these on its redirect, since the storage that it redirects to does not know them.
constexpr std::array kFileHeaders = {"x-repo-commit", "x-linked-etag", "x-linked-size"};
// Stands for a file's name in messages.
constexpr const char* kListing = "the list of files";
constexpr std::size_t kMaxListingBytes = 16 << 20;

bool is_name_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_' ||
         c == '.';
}

bool is_name_part(std::string_view part) {
  return !part.empty() && part.size() <= 96 && std::ranges::all_of(part, is_name_character) &&
         part.front() != '.' && part.front() != '-' && part.back() != '-' &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

bool is_model_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  return is_name_part(name.substr(0, slash)) &&
         (slash == std::string_view::npos || is_name_part(name.substr(slash + 1)));
}

bool is_revision(std::string_view name) {
  const std::string path = fmt::format("/{}/", name);
  return printable(name) == name && path.find("//") == std::string::npos &&
         path.find("/.") == std::string::npos;
}

// A revision is one segment of a URL, though it may be refs/pr/1.
std::string escape_path(std::string_view path, bool keeps_slashes) {
  std::string escaped;
  for (const char c : path) {
    const bool plain = is_name_character(c) || (c == '/' && keeps_slashes);
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return escaped;
}

// "scheme://host:port/". With its slash, it is a prefix of no URL on any other host.
std::string origin_of(const std::string& endpoint) {
  return endpoint.substr(0, endpoint.find('/', endpoint.find("//") + 2)) + "/";
}

bool describes_file(const HttpResponse& response) {
  return std::ranges::all_of(kFileHeaders, [&](const char* name) { return response.headers.contains(name); });
}

bool may_pass(const HttpResponse& response) {
  if (response.failure != Failure::kNone) return response.failure != Failure::kCertificate;
  return response.status == 408 || response.status == 429 || response.status >= 500;
}

// The wait that a server asks for, or 0. The hub's own header reads: RateLimit: "resolvers";r=0;t=55.
std::chrono::seconds asked_wait(const HttpResponse& response) {
  std::string limit = response.header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view kUsedUp = ";r=0;t=";
  const std::size_t at = limit.find(kUsedUp);
  if (response.status != 429 || at == std::string::npos) return response.retry_after;
  std::int64_t seconds = 0;
  std::from_chars(limit.data() + at + kUsedUp.size(), limit.data() + limit.size(), seconds);
  return std::max(response.retry_after, std::chrono::seconds(seconds));
}

}  // namespace

std::optional<HubName> HubName::parse(std::string_view name) {
  const std::size_t at = name.find('@');
  const std::string_view revision = at == std::string_view::npos ? "main" : name.substr(at + 1);
  name = name.substr(0, at);
  const std::size_t colon = name.find(':');
  const std::string_view tag = colon == std::string_view::npos ? "" : name.substr(colon + 1);
  name = name.substr(0, colon);
  if (!is_model_name(name) || !is_revision(revision) || (colon != std::string_view::npos && tag.empty()))
    return std::nullopt;
  return HubName{std::string(name), std::string(tag), std::string(revision)};
}

HubClient::HubClient(const HubName& name, HubSettings settings)
    : model_(name.model),
      revision_(name.revision),
      settings_(std::move(settings)),
      http_(settings_.certificates) {}

void HubClient::check_reachable(const std::string& file) const {
  if (settings_.offline) {
    throw HubError(
        fmt::format("{} of {} is not in {}, and HF_HUB_OFFLINE is set.\nUnset it to download the model, or "
                    "give a folder.",
                    file, model_, settings_.cache.string()));
  }
  if (!settings_.endpoint.starts_with("https://") && !settings_.endpoint.starts_with("http://")) {
    throw HubError(fmt::format("HF_ENDPOINT is \"{}\"; expected a URL that starts with https:// or http://",
                               printable(settings_.endpoint)));
  }
}

HttpRequest HubClient::request_for(const std::string& revision, const std::string& file,
                                   Patience patience) const {
  check_reachable(file);
  return {.url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, model_, escape_path(revision, false),
                             escape_path(file, true)),
          .connect_timeout = patience.connect_timeout};
}

// The last response, with the file's headers from the first response that had each.
HttpResponse HubClient::follow(HttpRequest request, const Tick& tick) {
  request.silence_timeout = request.body ? settings_.download_timeout : settings_.lookup_timeout;
  HttpResponse previous;
  for (int hop = 0; hop <= kMaxRedirects; ++hop) {
    request.token = request.url.starts_with(origin_of(settings_.endpoint)) ? settings_.token : "";
    HttpResponse response = http_.send(request, tick);
    for (const char* name : kFileHeaders) {
      if (previous.headers.contains(name)) response.headers[name] = previous.header(name);
    }
    if (response.redirect.empty() || (!request.body && describes_file(response))) return response;
    request.url = response.redirect;
    previous = std::move(response);
  }
  throw HubError(fmt::format("{} redirects more than {} times.\nCheck HF_ENDPOINT and any proxy.",
                             settings_.endpoint, kMaxRedirects));
}

void HubClient::pause_after(int failures, const std::string& file, const HttpResponse& response,
                            const HubObserver& observer) const {
  std::chrono::seconds asked = asked_wait(response);
  if (asked > kLongestWait) fail(file, response);
  // A rate limit outlasts the usual pauses.
  if (asked.count() <= 0 && response.status == 429) asked = std::chrono::seconds(1 << failures);
  std::chrono::milliseconds pause(250 << (failures - 1));
  if (asked.count() > 0) {
    pause = asked;
    observer.note(fmt::format("{} is busy (HTTP {}). Waiting {} s to ask again for {}.", settings_.endpoint,
                              response.status, asked.count(), file));
  }
  for (const auto end = std::chrono::steady_clock::now() + pause; std::chrono::steady_clock::now() < end;) {
    std::this_thread::sleep_for(kTickInterval);
    observer.tick();
  }
}

HttpResponse HubClient::head(const std::string& revision, const std::string& file, Patience patience,
                             const HubObserver& observer) {
  for (int attempt = 1;; ++attempt) {
    HttpResponse response = follow(request_for(revision, file, patience), observer.tick);
    // A timeout has tried the user's patience already.
    if (!may_pass(response) || response.failure == Failure::kTimeout || attempt == patience.attempts) {
      return response;
    }
    pause_after(attempt, file, response, observer);
  }
}

std::optional<RemoteFile> HubClient::look_up(const std::string& revision, const std::string& file,
                                             Patience patience, const HubObserver& observer) {
  const auto found = [](const HttpResponse& answer) {
    return answer.succeeded() || !answer.redirect.empty();
  };
  const HttpResponse response = head(revision, file, patience, observer);
  if (found(response)) return describe(file, response);
  if (response.status == 404) {
    const std::string code = response.header("x-error-code");
    if (code == "EntryNotFound") return std::nullopt;
    // A mirror may not say what is missing. It is the file, if the same revision has a config.
    if (code.empty() && file != "config.json" && found(head(revision, "config.json", patience, observer))) {
      return std::nullopt;
    }
  }
  check_revision(revision, response);
  fail(file, response);
}

void HubClient::check_revision(const std::string& revision, const HttpResponse& response) const {
  const std::string code = response.header("x-error-code");
  if (response.status != 404 || code == "RepoNotFound") return;
  if (revision != revision_) {
    throw HubError(
        fmt::format("{} no longer has commit {:.8} of {}, which is only partly cached.\nDelete the model's "
                    "folder in {}.",
                    settings_.endpoint, revision, model_, settings_.cache.string()));
  }
  if (code == "RevisionNotFound") {
    throw HubError(fmt::format("{} has no revision {} on {}.\nGive a branch, a tag or a commit that it has.",
                               model_, revision, settings_.endpoint));
  }
}

RemoteListing HubClient::list(const std::string& revision, const HubObserver& observer) {
  check_reachable(kListing);
  std::string body;
  const HttpRequest request{
      .url = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, model_,
                         escape_path(revision, false)),
      .connect_timeout = kPatient.connect_timeout,
      .body = [&](const HttpResponse&, std::string_view bytes) {
        body += bytes;
        if (body.size() <= kMaxListingBytes) return;
        throw HubError(fmt::format("{} of {} has over {} MiB.\nDownload the GGUF file, and give its path.",
                                   kListing, model_, kMaxListingBytes >> 20));
      }};
  for (int attempt = 1;; ++attempt) {
    body.clear();
    const HttpResponse response = follow(request, observer.tick);
    if (response.succeeded()) return read_listing(body);
    check_revision(revision, response);
    if (!may_pass(response) || response.failure == Failure::kTimeout || attempt == kPatient.attempts)
      fail(kListing, response);
    pause_after(attempt, kListing, response, observer);
  }
}

// The fields are those of huggingface_hub's model_info().
RemoteListing HubClient::read_listing(std::string_view body) const {
  RemoteListing listing;
  try {
    const nlohmann::json info = nlohmann::json::parse(body);
    for (const nlohmann::json& sibling : info.at("siblings")) {
      const auto& file = sibling.at("rfilename").get_ref<const std::string&>();
      if (printable(file, file.size()) == file) listing.files.push_back(file);
    }
    listing.commit = info.at("sha").get<std::string>();
  } catch (const nlohmann::json::exception&) {
    listing.commit.clear();
  }
  if (is_hash(listing.commit, kSha1Digits)) return listing;
  throw HubError(fmt::format("{} gave an invalid list of the files of {}.\nCheck HF_ENDPOINT and any proxy.",
                             settings_.endpoint, model_));
}

RemoteFile HubClient::describe(const std::string& file, const HttpResponse& response) const {
  const auto linked = [&](const char* name, const char* plain) {
    return response.header(response.headers.contains(name) ? name : plain);
  };
  const auto check = [&](bool valid, std::string_view what, std::string_view value) {
    if (valid) return;
    throw HubError(fmt::format("{} gave {} the invalid {} \"{}\".\nCheck HF_ENDPOINT and any proxy.",
                               settings_.endpoint, file, what, printable(value, 70)));
  };

  RemoteFile remote{response.header("x-repo-commit"), {.size = -1}};
  check(is_hash(remote.commit, kSha1Digits), "commit", remote.commit);

  std::string etag = linked("x-linked-etag", "etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  check(!etag.empty(), "ETag", etag);
  remote.blob.etag = blob_name(etag, remote.commit + "/" + file);

  const std::string size = linked("x-linked-size", "content-length");
  const char* end = size.data() + size.size();
  const bool whole = std::from_chars(size.data(), end, remote.blob.size).ptr == end;
  check(whole && remote.blob.size >= 0 && remote.blob.size <= kMaxFileBytes, "size", size);
  return remote;
}

void HubClient::download(const std::string& file, const RemoteFile& remote, PartialBlob& partial,
                         const HubObserver& observer) {
  const auto damaged = [&](std::string_view fault) {
    return HubError(fmt::format("the download of {} from {} {}.\nTry again; if it recurs, check any proxy.",
                                file, settings_.endpoint, fault));
  };
  bool first_piece = true;
  HttpRequest request = request_for(remote.commit, file, kPatient);
  request.body = [&](const HttpResponse& response, std::string_view bytes) {
    // A server that ignores Range sends the whole file.
    if (std::exchange(first_piece, false) && response.status != 206) partial.clear();
    if (std::ssize(bytes) > remote.blob.size - partial.size()) {
      partial.clear();
      throw damaged(fmt::format("is longer than the {} bytes announced", remote.blob.size));
    }
    partial.append(bytes);
  };

  bool retried_whole = false;
  std::int64_t furthest = partial.size();
  for (int failures = 0;;) {
    if (partial.size() == remote.blob.size) {
      if (partial.finish(observer.tick)) return;
      // The fault may lie in the part that an earlier run left, so the file gets one fresh start.
      if (std::exchange(retried_whole, true)) throw damaged("does not match its checksum");
      furthest = 0;
    }
    first_piece = true;
    request.first_byte = partial.size();
    const HttpResponse response = follow(request, observer.tick);
    if (partial.size() == remote.blob.size) continue;

    if (response.status == 416) {
      partial.clear();
    } else if (!response.succeeded() && !may_pass(response)) {
      fail(file, response);
    }
    // A connection that breaks but gets further each time is worth any number of attempts.
    failures = partial.size() > furthest ? 1 : failures + 1;
    furthest = std::max(furthest, partial.size());
    if (failures == kPatient.attempts) {
      if (response.succeeded()) throw damaged("is cut off");
      fail(file, response);
    }
    pause_after(failures, file, response, observer);
  }
}

void HubClient::fail(const std::string& file, const HttpResponse& response) const {
  const std::string& hub = settings_.endpoint;
  if (response.failure == Failure::kCertificate) {
    throw HubError(
        fmt::format("cannot verify the certificate of {}: {}.\nInstall ca-certificates, or set SSL_CERT_FILE "
                    "to your own bundle.",
                    hub, response.reason));
  }
  if (response.failure != Failure::kNone) {
    throw HubError(fmt::format(
        "cannot fetch {} of {} from {}: {}.\nCheck the network and run again, or give a model's folder.",
        file, model_, hub, response.reason));
  }
  const std::string_view and_send =
      settings_.withholds_token ? ", and unset HF_HUB_DISABLE_IMPLICIT_TOKEN" : "";
  if (response.header("x-error-code") == "GatedRepo") {
    throw HubError(fmt::format(
        "{0} is gated.\nAccept its terms at {1}/{0}, and set HF_TOKEN to a token of that account{2}.", model_,
        hub, and_send));
  }
  if (response.status == 401 && !settings_.token.empty()) {
    throw HubError(fmt::format(
        "{0} does not accept the token.\nSet HF_TOKEN to a valid one from {0}/settings/tokens.", hub));
  }
  // The hub does not tell a model that is private from one that does not exist.
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    if (file == "config.json" || file == kListing) {
      throw HubError(
          fmt::format("{} is neither a folder nor a model on {}.\nCheck the spelling; for a private model, "
                      "set HF_TOKEN{}.",
                      model_, hub, and_send));
    }
    throw HubError(
        fmt::format("{} refuses {} of {} (HTTP {}).\nSet HF_TOKEN to a token that may read the model{}.", hub,
                    file, model_, response.status, and_send));
  }
  const std::string message = printable(response.header("x-error-message"));
  const std::int64_t wait = asked_wait(response).count();
  throw HubError(fmt::format("{} answered HTTP {} for {} of {}{}{}.\nTry again {}.", hub, response.status,
                             file, model_, message.empty() ? "" : ": ", message,
                             wait > 0 ? fmt::format("in {} s", wait) : "later"));
}

}  // namespace longreach::models
