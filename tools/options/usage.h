#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

// The command line as data, so that the manual and the completions say just what --help does.
namespace longreach::tools {

struct OptionUsage {
  std::vector<std::string> names;  // With their hyphens. A positional has one name, without any.
  std::string kind;                // Of its value, such as "FILE" or "on|off". Empty for a flag.
  std::string help;
  std::string heading;

  bool positional() const { return !names.front().starts_with('-'); }
  // The words that its value may be, with spaces between them, if it is one of a few.
  std::string choices() const;
  bool takes_path() const;
};

struct CommandUsage {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<OptionUsage> options;
  std::vector<CommandUsage> commands;
};

CommandUsage usage_of(const CLI::App& app);

// In roff.
std::string man_page(const CommandUsage& program);

// Throws std::invalid_argument for a shell other than bash, fish and zsh.
std::string shell_completion(const CommandUsage& program, const std::string& shell);

}  // namespace longreach::tools
