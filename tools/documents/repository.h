#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace longreach::tools {

// What a git repository says about ignoring, beside its .gitignore files.
struct RepositorySettings {
  // core.excludesFile and then info/exclude, which overrules it. They need not exist.
  std::vector<std::filesystem::path> exclude_files;
  bool ignore_case = false;
};

// Nothing, unless `folder` is the top of a repository, a submodule or a worktree. Whoever owns it, it is only
// read, and nothing that it names is run. Throws std::runtime_error if its settings are damaged.
std::optional<RepositorySettings> read_repository(const std::filesystem::path& folder);

}  // namespace longreach::tools
