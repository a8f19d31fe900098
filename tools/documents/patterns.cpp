#include "tools/documents/patterns.h"

#include <git2/sys/repository.h>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// It exists only in memory, and has none of the user's settings.
GitPointer<git_repository> repository_ignoring(const std::string& lines) {
  GitPointer<git_repository> repository = make_git(git_repository_new);
  check_git(git_repository_set_config(repository.get(), make_git(git_config_new).get()));
  check_git(git_ignore_add_rule(repository.get(), lines.c_str()));
  return repository;
}

bool is_ignored_in(git_repository& repository, const std::string& path) {
  int ignored = 0;
  check_git(git_ignore_path_is_ignored(&ignored, &repository, path.c_str()));
  return ignored != 0;
}

}  // namespace

// Left to a real repository, libgit2 differs from git: it drops a negation such as "!keep.log" unless the
// same file has the pattern that it undoes. A first line that matches everything prevents that, and the two
// answers tell a negation from no match.
PatternList::PatternList(const std::string& lines, bool ignore_case)
    : ignore_case_(ignore_case),
      after_none_(repository_ignoring("!*\n" + (ignore_case ? lower_ascii(lines) : lines))),
      after_all_(repository_ignoring("*\n" + (ignore_case ? lower_ascii(lines) : lines))) {}

PatternList::Match PatternList::match(std::string path, bool is_folder) const {
  if (ignore_case_) path = lower_ascii(path);
  if (is_folder) path += '/';
  if (is_ignored_in(*after_none_, path)) return Match::kPattern;
  return is_ignored_in(*after_all_, path) ? Match::kNone : Match::kNegation;
}

}  // namespace longreach::tools
