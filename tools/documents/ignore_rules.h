#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "tools/documents/patterns.h"
#include "tools/documents/repository.h"

namespace longreach::tools {

// What git ignores among the entries of one folder, tracked or not. All paths are absolute, with no link on
// the way. Where rules exist but cannot be read, std::runtime_error is thrown. One thread at a time may use
// it and its copies.
class IgnoreRules {
 public:
  // For a folder that the user has named, and which is so read even if it is ignored. Ignore files count from
  // the top of its repository down, or outside any from the root.
  explicit IgnoreRules(const std::filesystem::path& folder);

  // For a folder among the entries. A repository there has only its own rules.
  IgnoreRules inside(const std::filesystem::path& folder) const;

  bool ignores(const std::filesystem::path& entry, bool is_folder) const;

 private:
  struct File {
    std::size_t folder_bytes;  // Of the path that its patterns are relative to, with a last slash.
    std::shared_ptr<const PatternList> patterns;

    PatternList::Match match(const std::filesystem::path& entry, bool is_folder) const {
      return patterns->match(entry.native().substr(folder_bytes), is_folder);
    }
  };

  void start_repository(const std::filesystem::path& top, const RepositorySettings& settings);
  void add_file(const std::filesystem::path& file, const std::filesystem::path& folder);

  std::vector<File> files_;  // A later one overrules an earlier.
  bool ignore_case_ = false;
};

}  // namespace longreach::tools
