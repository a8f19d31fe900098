#pragma once

#include <cstdint>
#include <string>

#include "tools/documents/libgit2.h"

namespace longreach::tools {

// The lines of one .gitignore, parsed and matched by libgit2. One thread at a time may use it. Throws
// std::runtime_error if the library fails.
class PatternList {
 public:
  enum class Match : std::uint8_t { kNone, kPattern, kNegation };

  explicit PatternList(const std::string& lines, bool ignore_case = false);

  // The last line that matches a relative path itself. The folders on the way to it have no say.
  Match match(std::string path, bool is_folder) const;

 private:
  bool ignore_case_;
  GitPointer<git_repository> after_none_;  // The lines, after one that ignores nothing.
  GitPointer<git_repository> after_all_;   // The lines, after one that ignores everything.
};

}  // namespace longreach::tools
