#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "models/hub/cache.h"
#include "models/hub/client.h"
#include "models/hub/files.h"

namespace longreach::models {

inline constexpr const char* kConfigFile = "config.json";

// One commit of a model on the hub: the cached one if there is one, and else the head of its revision when
// the first file is wanted. It decides when to ask the hub, and serves one thread at a time.
class HubModel {
 public:
  enum class Need : std::uint8_t { kOptional, kRequired };

  HubModel(const HubName& name, const HubSettings& settings);

  // As ModelFiles::gguf().
  std::optional<std::string> choose_gguf_file(const DownloadProgress& progress);

  std::optional<std::filesystem::path> cached(const std::string& file) const;
  bool has(const std::string& file, const DownloadProgress& progress);
  // Downloads a file into the cache; nullopt if the model has none.
  std::optional<std::filesystem::path> fetch(const std::string& file, Need need,
                                             const DownloadProgress& progress);

 private:
  // What this object has seen of the hub so far.
  enum class Contact : std::uint8_t { kNone, kAnswered, kFailed };

  bool has_config(const DownloadProgress& progress);
  std::vector<std::string> list_files(const DownloadProgress& progress);
  void choose_commit(const DownloadProgress& progress);
  std::optional<RemoteFile> look_up(const std::string& file, Need need, const DownloadProgress& progress);
  std::filesystem::path store(const std::string& file, const RemoteFile& remote,
                              const DownloadProgress& progress);

  HubName name_;
  HubCache cache_;
  HubClient client_;
  std::string commit_;          // Empty until it is chosen.
  bool commit_is_new_ = false;  // It came with a listing, and the cache does not name it yet.
  Contact contact_ = Contact::kNone;
};

}  // namespace longreach::models
