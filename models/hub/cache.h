#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "models/hub/http.h"
#include "models/input_file.h"

namespace longreach::models {

// One model's part of the cache that huggingface_hub defines, which other processes may be using too:
//
//   models--OWNER--NAME/refs/main                the commit in use
//                       blobs/ETAG[.incomplete]  the contents of files
//                       snapshots/COMMIT/FILE    a link to a blob
//                       .no_exist/COMMIT/FILE    empty; the commit has no such file
//   .locks/models--OWNER--NAME/ETAG.lock
//
// Every name given to it must have been checked already.
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const std::string& model);

  const std::filesystem::path& folder() const { return folder_; }

  std::optional<std::string> main_commit() const;
  void set_main_commit(const std::string& commit) const;

  std::optional<std::filesystem::path> find(const std::string& commit, const std::string& file) const;
  bool is_absent(const std::string& commit, const std::string& file) const;
  // Does nothing if the cache is read-only.
  void mark_absent(const std::string& commit, const std::string& file) const;

  // Waits for the sole right to write or link a blob, which lasts until the descriptor is closed.
  [[nodiscard]] Descriptor lock_blob(const std::string& etag, const Tick& tick) const;
  std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }
  // Puts a finished blob into a snapshot, and returns its path there.
  std::filesystem::path link(const std::string& commit, const std::string& file,
                             const std::string& etag) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace longreach::models
