#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/documents/skipped.h"

namespace longreach::tools {

// Those that are hidden, ignored or filtered out do not count.
inline constexpr std::int64_t kMostFolderEntries = 100'000;

// Which of a folder's files are read.
struct FolderFilter {
  std::vector<std::string> include;  // Globs, as in ripgrep.
  std::vector<std::string> exclude;
  bool no_ignore = false;  // Whether files that git ignores are read too.
};

// Paths are relative to the folder.
struct FolderListing {
  std::vector<std::string> files;  // In order, whatever their letter case.
  SkippedEntries skipped;
};

// The files below a folder, but for those that git ignores, that the filter rejects or whose names start with
// a dot. Such folders are not entered. A link counts only if it leads to another of the files. Throws
// std::invalid_argument for a malformed glob, Interrupted, and std::runtime_error past kMostFolderEntries or
// if the folder itself or its ignore rules cannot be read.
FolderListing list_folder(const std::string& path, const FolderFilter& filter);

}  // namespace longreach::tools
