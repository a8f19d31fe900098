#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <optional>

#include "models/hub/files.h"
#include "tests/models/checkpoint/loopback_server.h"
#include "tests/models/checkpoint/refusal.h"
#include "tests/support/temp_dir.h"

namespace longreach::test {

inline constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";
inline constexpr const char* kWeights = "abcdefghijklmnopqrstuvwxyz";
// From `git hash-object` of "{}", and `sha256sum` of kWeights.
inline constexpr const char* kConfigEtag = "9e26dfeeb6e641a33dae4961196235bdb965b21b";
inline constexpr const char* kWeightsEtag =
    "71c480df93d6ae2f1efad1447c66c9525e316218cf51fc8d9ed832f2daf18b73";

inline std::string contents(const std::filesystem::path& file) {
  std::string text;
  std::getline(std::ifstream(file), text, '\0');
  return text;
}

// A hub that holds the model "owner/model", with config.json and the LFS file weights.bin. Like the real one,
// it redirects to a path of its own for a small file, and to a storage server for a large one.
class Hub : public ::testing::Test {
 protected:
  using Fault = std::function<void(const Request&, Reply&)>;

  Hub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",
          "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "XDG_CACHE_HOME", "HF_HUB_DISABLE_IMPLICIT_TOKEN"}) {
      set_variable(name, "");
    }
    set_variable("HF_HOME", home_.path());
    set_variable("HF_ENDPOINT", hub_.url() + "/");
    set_variable("no_proxy", "*");
  }
  ~Hub() override {
    for (const auto& [name, value] : saved_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set_variable(const char* name, const std::string& value) {
    const char* old = std::getenv(name);
    saved_.try_emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    setenv(name, value.c_str(), 1);
  }

  // From now on, `fault` may change each reply of either server.
  void inject(Fault fault) {
    const std::lock_guard lock(mutex_);
    fault_ = std::move(fault);
  }

  static models::ModelFiles model() { return models::ModelFiles("owner/model"); }
  static std::string fetch_weights() { return contents(model().require("weights.bin", {})); }
  static std::string refusal_to_fetch() { return refusal(fetch_weights); }

  std::filesystem::path folder() const { return home_.path() / "hub/models--owner--model"; }
  std::filesystem::path blob() const { return folder() / "blobs" / kWeightsEtag; }
  std::filesystem::path partial() const { return blob().string() + ".incomplete"; }

  TempDir home_;

 private:
  Reply answer_as_hub(const Request& request) const {
    if (request.path == "/api/resolve-cache/config.json")
      return {200, {{"ETag", "W/\"of-the-proxy\""}}, "{}"};
    if (!request.path.starts_with("/owner/model/resolve/")) return {401};
    Reply reply{404, {{"X-Repo-Commit", kCommit}}, "Not the file."};
    if (request.path.ends_with("/config.json")) {
      reply.status = 307;
      reply.headers["Location"] = "/api/resolve-cache/config.json";
      reply.headers["X-Linked-ETag"] = fmt::format("\"{}\"", kConfigEtag);
    } else if (request.path.ends_with("/weights.bin")) {
      reply.status = 302;
      reply.headers["Location"] = storage_.url() + "/signed";
      reply.headers["X-Linked-ETag"] = fmt::format("\"{}\"", kWeightsEtag);
      reply.headers["X-Linked-Size"] = "26";
    } else {
      reply.headers["X-Error-Code"] = "EntryNotFound";
    }
    return reply;
  }

  static Reply answer_as_storage(const Request& request) {
    const std::string range = request.header("Range");
    if (range.empty()) return {200, {}, kWeights};
    const int first = std::stoi(range.substr(range.find('=') + 1));
    return {206, {{"Content-Range", fmt::format("bytes {}-25/26", first)}}, kWeights + first};
  }

  Reply with_fault(const Request& request, Reply reply) {
    const std::lock_guard lock(mutex_);
    if (fault_) fault_(request, reply);
    return reply;
  }

  std::map<std::string, std::optional<std::string>> saved_;
  std::mutex mutex_;
  Fault fault_;

 protected:
  // Last, so that their threads end before what they use.
  LoopbackServer storage_{[this](const Request& r) { return with_fault(r, answer_as_storage(r)); }};
  LoopbackServer hub_{[this](const Request& r) { return with_fault(r, answer_as_hub(r)); }};
};

}  // namespace longreach::test
