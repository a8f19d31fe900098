#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "models/checkpoint/files.h"
#include "models/checkpoint/hub_cache.h"
#include "models/checkpoint/hub_client.h"

namespace longreach::models {

enum class Need { kOptional, kRequired };

// One commit of a model on the hub: the cached one if there is one, and else the head of main when the first
// file is wanted. It decides when to ask the hub, and serves one thread at a time.
class HubModel {
 public:
  HubModel(const std::string& name, const HubSettings& settings);

  std::optional<std::filesystem::path> cached(const std::string& file) const;
  bool has(const std::string& file, const DownloadProgress& progress);
  // Downloads a file into the cache; nullopt if the model has none.
  std::optional<std::filesystem::path> fetch(const std::string& file, Need need,
                                             const DownloadProgress& progress);

 private:
  // What this object has seen of the hub so far.
  enum class Contact { kNone, kAnswered, kFailed };

  void choose_commit(const DownloadProgress& progress);
  std::optional<RemoteFile> look_up(const std::string& file, Need need, const DownloadProgress& progress);
  std::filesystem::path store(const std::string& file, const RemoteFile& remote,
                              const DownloadProgress& progress);

  std::string name_;
  HubCache cache_;
  HubClient client_;
  std::string commit_;  // Empty until it is chosen.
  Contact contact_ = Contact::kNone;
};

}  // namespace longreach::models
