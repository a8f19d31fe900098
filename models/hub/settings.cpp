#include "models/hub/settings.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <initializer_list>

#include "models/error.h"

namespace longreach::models {
namespace {

namespace fs = std::filesystem;

using Names = std::initializer_list<const char*>;

// The first of these variables that is set and not empty.
std::string variable(Names names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

std::string home_folder() {
  if (std::string home = variable({"HOME"}); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwuid_r(getuid(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr)
    throw ModelError("this user has no home folder.\nSet HF_HOME to a folder for models.");
  return entry.pw_dir;
}

// "~" or "~user" at the start. An unknown user stays as it is.
std::string expand_tilde(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::size_t end = std::min(path.find('/'), path.size());
  if (end == 1) return home_folder() + path.substr(end);
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  getpwnam_r(path.substr(1, end - 1).c_str(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? entry.pw_dir + path.substr(end) : path;
}

// $NAME and ${NAME}. One that is not set stays as it is.
std::string expand_variables(std::string path) {
  const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (std::size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    const bool braced = path[at + 1] == '{';
    const auto first = path.begin() + static_cast<std::ptrdiff_t>(at) + (braced ? 2 : 1);
    const std::string name(first, std::find_if_not(first, path.end(), is_in_name));
    const std::string reference = braced ? "${" + name + "}" : "$" + name;
    const char* value = std::getenv(name.c_str());
    const bool replaced = value != nullptr && path.compare(at, reference.size(), reference) == 0;
    if (replaced) path.replace(at, reference.size(), value);
    at += replaced ? std::strlen(value) : 1;
  }
  return path;
}

// No shell expands a value that comes from a service file or a Dockerfile, so huggingface_hub does.
fs::path expand(const std::string& path) { return expand_variables(expand_tilde(path)); }

fs::path path_or(Names names, const fs::path& fallback) {
  const std::string value = variable(names);
  return value.empty() ? fallback : fs::path(value);
}

bool is_true(const std::string& value) {
  return std::ranges::any_of(Names{"1", "on", "yes", "true"},
                             [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

std::chrono::seconds timeout_or(const char* name, long fallback) {
  constexpr long kMaxSeconds = 30'000;  // libcurl keeps this setting in 16 bits.
  const long seconds = std::strtol(variable({name}).c_str(), nullptr, 10);
  return std::chrono::seconds(seconds > 0 ? std::min(seconds, kMaxSeconds) : fallback);
}

std::string read_token(const fs::path& file) {
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) std::ifstream(file) >> token;
  // Line ends and byte-order marks are an editor's doing, and must not reach a header.
  std::erase_if(token, [](unsigned char c) { return c <= ' ' || c > '~'; });
  return token;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const fs::path home = path_or({"HF_HOME"}, path_or({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  HubSettings settings{
      .endpoint = variable({"HF_ENDPOINT"}),
      .cache = expand(path_or({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")),
      .assets = expand(path_or({"HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE"}, home / "assets")),
      .withholds_token = is_true(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})),
      .offline = is_true(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
      .certificates = variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE"}),
      .lookup_timeout = timeout_or("HF_HUB_ETAG_TIMEOUT", 10),
      .download_timeout = timeout_or("HF_HUB_DOWNLOAD_TIMEOUT", 30),
  };
  if (!settings.withholds_token)
    settings.token = read_token(expand(path_or({"HF_TOKEN_PATH"}, home / "token")));
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (settings.endpoint.empty()) settings.endpoint = "https://huggingface.co";
  return settings;
}

}  // namespace longreach::models
