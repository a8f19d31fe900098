#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/hub/http.h"
#include "models/input_file.h"

namespace longreach::models {

// One model's part of the cache that huggingface_hub defines, which other processes may be using too:
//
//   models--OWNER--NAME/refs/REVISION            the commit in use
//                       blobs/ETAG[.incomplete]  the contents of files
//                       snapshots/COMMIT/FILE    a link to a blob
//                       .no_exist/COMMIT/FILE    empty; the commit has no such file
//                       .listings/COMMIT         our own addition: the commit's files, one a line
//   .locks/models--OWNER--NAME/ETAG.lock
//
// Every name given to it must have been checked already.
class HubCache {
 public:
  HubCache(const std::filesystem::path& root, const std::string& model);

  const std::filesystem::path& folder() const { return folder_; }

  // A revision that is a commit stands for itself.
  std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  // The files of a commit that are here.
  std::vector<std::string> cached_files(const std::string& commit) const;
  // All its files, if the hub has been asked for them.
  std::optional<std::vector<std::string>> listing(const std::string& commit) const;
  void set_listing(const std::string& commit, std::span<const std::string> files) const;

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
  void replace(const std::filesystem::path& file, const std::string& text) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace longreach::models
