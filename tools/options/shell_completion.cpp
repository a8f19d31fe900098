#include <fmt/format.h>

#include <algorithm>

#include "tools/options/option_values.h"
#include "tools/options/usage.h"

namespace longreach::tools {
namespace {

// The first line of a help, without what a shell would take for its own.
std::string label_of(std::string_view help) {
  std::string label(help.substr(0, help.find('\n')));
  std::erase_if(label, [](char c) { return std::string_view("'[]\\").find(c) != std::string_view::npos; });
  return label;
}

// With no reply, bash completes a path.
std::string bash_case(const CommandUsage& command) {
  std::string values;
  std::vector<std::string> names;
  std::string words;
  for (const CommandUsage& inner : command.commands) words += inner.name + " ";
  for (const OptionUsage& option : command.options) {
    if (option.positional()) {
      words += option.choices();
      continue;
    }
    names.insert(names.end(), option.names.begin(), option.names.end());
    if (option.kind.empty()) continue;
    values += fmt::format(
        "        {}) {} ;;\n", fmt::join(option.names, " | "),
        option.takes_path() ? "return" : fmt::format("compopt +o default; words='{}'", option.choices()));
  }
  return fmt::format(
      "    {})\n      case $3 in\n{}        *) if [[ $2 == -* ]]; then words='{}'; elif [[ $3 == {} ]]; then "
      "words='{}'; fi ;;\n"
      "      esac\n      ;;\n",
      command.commands.empty() ? command.name : "*", values, fmt::join(names, " "),
      command.commands.empty() ? command.name : "\"$1\"", words);
}

std::string for_bash(const CommandUsage& program) {
  std::string cases;
  for (const CommandUsage& command : program.commands) cases += bash_case(command);
  return fmt::format(
      "_longreach() {{\n  local words= command=\n  ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}}\n  case "
      "$command in\n{}{}  esac\n"
      "  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}}\ncomplete -o default -F _longreach "
      "longreach\n",
      cases, bash_case(program));
}

std::string for_fish(const CommandUsage& program) {
  std::string script;
  const auto add_options = [&](const CommandUsage& command, const std::string& when) {
    for (const OptionUsage& option : command.options) {
      if (option.positional() && option.choices().empty()) continue;
      script += fmt::format("complete -c longreach -n '{}'", when);
      if (!option.positional()) {
        for (const std::string& name : option.names)
          script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
        if (!option.kind.empty()) script += option.takes_path() ? " -r" : " -x";
        script += fmt::format(" -d '{}'", label_of(option.help));
      }
      script += option.choices().empty() ? "\n" : fmt::format(" -a '{}'\n", option.choices());
    }
  };
  add_options(program, "__fish_use_subcommand");
  for (const CommandUsage& command : program.commands) {
    script += fmt::format("complete -c longreach -n __fish_use_subcommand -f -a {} -d '{}'\n", command.name,
                          label_of(command.summary));
    add_options(command, "__fish_seen_subcommand_from " + command.name);
  }
  return script;
}

std::string zsh_arguments(const CommandUsage& command) {
  std::string line = "_arguments";
  for (const OptionUsage& option : command.options) {
    const std::string action = option.takes_path()        ? "_files"
                               : option.choices().empty() ? " "
                                                          : "(" + option.choices() + ")";
    for (const std::string& name : option.names) {
      line += option.positional() ? fmt::format(" \\\n      '{}:{}:{}'", option.choices().empty() ? "*" : "1",
                                                name, option.choices().empty() ? "_files" : action)
                                  : fmt::format(" \\\n      '*{}[{}]{}'", name, label_of(option.help),
                                                option.kind.empty() ? "" : ":value:" + action);
    }
  }
  return line;
}

std::string for_zsh(const CommandUsage& program) {
  std::string commands;
  std::string cases;
  for (const CommandUsage& command : program.commands) {
    commands += fmt::format("    '{}:{}'\n", command.name, label_of(command.summary));
    cases += fmt::format("  {})\n    {}\n    ;;\n", command.name, zsh_arguments(command));
  }
  return fmt::format(
      "#compdef longreach\nif ((CURRENT == 2)) && [[ $PREFIX != -* ]]; then\n  local -a commands=(\n{}  )\n"
      "  _describe command commands\n  return\nfi\nif [[ $words[2] == -* ]]; then\n  {}\n  return\nfi\n"
      "shift words\n((CURRENT--))\ncase $words[1] in\n{}esac\n",
      commands, zsh_arguments(program), cases);
}

}  // namespace

std::string shell_completion(const CommandUsage& program, const std::string& shell) {
  return one_of<std::string (*)(const CommandUsage&)>(
      shell, {{"bash", for_bash}, {"fish", for_fish}, {"zsh", for_zsh}})(program);
}

}  // namespace longreach::tools
