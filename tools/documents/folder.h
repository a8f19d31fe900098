#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace longreach::tools {

inline constexpr std::int64_t kMostFolderEntries = 100'000;

// Which of a folder's files are read.
struct FolderFilter {
  std::vector<std::string> include;  // Globs, as in ripgrep.
  std::vector<std::string> exclude;
  bool no_ignore = false;  // Whether files that git ignores are read too.
};

struct FolderListing {
  std::vector<std::string> files;    // In the order of their paths, whatever their letter case.
  std::vector<std::string> skipped;  // A sentence on each entry that is no file, or cannot be listed.
  std::int64_t hidden = 0;           // Entries whose names start with a dot, which are not entered.
};

// All that lies below a folder. Links to files count as files, and links to folders are not followed. Throws
// std::runtime_error past kMostFolderEntries, and Interrupted.
FolderListing list_folder(const std::string& path);

}  // namespace longreach::tools
