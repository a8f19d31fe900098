#include "tools/documents/repository.h"

#include <fmt/core.h>

#include <climits>
#include <cstdlib>
#include <fstream>
#include <string>

#include "tools/documents/libgit2.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

namespace fs = std::filesystem;

// In a submodule or a worktree, .git is a file that names it.
std::optional<fs::path> git_directory_of(const fs::path& folder) {
  fs::path entry = folder / ".git";
  std::error_code absent;
  if (fs::is_directory(entry, absent)) return entry;
  if (!fs::is_regular_file(entry, absent)) return std::nullopt;
  constexpr std::string_view kKey = "gitdir:";
  std::string line(PATH_MAX, '\0');
  std::ifstream(entry).getline(line.data(), std::ssize(line));
  line.resize(line.find('\0'));
  if (!line.starts_with(kKey)) return std::nullopt;
  return folder / trim(std::string_view(line).substr(kKey.size()));
}

fs::path environment_path(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

fs::path excludes_file_of(git_config& config) {
  git_buf value = GIT_BUF_INIT;
  const int status = git_config_get_path(&value, &config, "core.excludesFile");
  if (status == GIT_ENOTFOUND) {
    const fs::path home = environment_path("XDG_CONFIG_HOME");
    return (home.empty() ? environment_path("HOME") / ".config" : home) / "git/ignore";
  }
  check_git(status);
  fs::path path = value.ptr;
  git_buf_dispose(&value);
  return path;
}

}  // namespace

std::optional<RepositorySettings> read_repository(const fs::path& folder) try {
  const std::optional<fs::path> directory = git_directory_of(folder);
  if (!directory) return std::nullopt;
  start_libgit2();
  // Only its settings are wanted. With its work tree, libgit2 would refuse a sparse checkout or another
  // user's.
  git_repository* opened = nullptr;
  const int status = git_repository_open_bare(&opened, directory->c_str());
  if (status == GIT_ENOTFOUND) return std::nullopt;
  check_git(status);
  const GitPointer<git_repository> repository(opened);

  const GitPointer<git_config> config = make_git(git_repository_config, opened);
  // git reads these two, and libgit2 1.5 does not.
  for (const auto& [file, level] : {std::pair(environment_path("GIT_CONFIG_GLOBAL"), GIT_CONFIG_LEVEL_GLOBAL),
                                    std::pair(*directory / "config.worktree", GIT_CONFIG_LEVEL_APP)}) {
    if (!file.empty())
      check_git(git_config_add_file_ondisk(config.get(), file.c_str(), level, opened, /*force=*/1));
  }
  int ignore_case = 0;
  git_config_get_bool(&ignore_case, config.get(), "core.ignoreCase");
  return RepositorySettings{
      {folder / excludes_file_of(*config), fs::path(git_repository_commondir(opened)) / "info/exclude"},
      ignore_case != 0};
} catch (const std::runtime_error& error) {
  throw std::runtime_error(
      fmt::format("cannot read git's settings for {}: {}.\nMend them, or add --no-ignore to read every file.",
                  printable_line(folder.native()), printable_line(error.what())));
}

}  // namespace longreach::tools
