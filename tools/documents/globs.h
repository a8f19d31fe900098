#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "tools/documents/patterns.h"

namespace longreach::tools {

// --include and --exclude. A glob is a line of a .gitignore that may also have {one,other}, as in ripgrep.
// One thread at a time may use it.
class GlobFilter {
 public:
  // Throws std::invalid_argument for a malformed glob. One that starts with "!" excludes, in either list.
  GlobFilter(std::span<const std::string> include, std::span<const std::string> exclude);

  // A glob may match `entry`, which is relative to `folder`, or the two together as they were typed.
  bool rejects(const std::filesystem::path& folder, const std::filesystem::path& entry, bool is_folder) const;

 private:
  std::optional<PatternList> include_;
  std::optional<PatternList> exclude_;
};

}  // namespace longreach::tools
