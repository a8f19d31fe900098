#include "tools/options/usage.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

namespace longreach::tools {

std::string OptionUsage::choices() const {
  if (kind.find('|') == std::string::npos || takes_path()) return {};
  std::string words = kind;
  std::ranges::replace(words, '|', ' ');
  return words;
}

bool OptionUsage::takes_path() const { return kind == "FILE" || kind.ends_with("DIR"); }

CommandUsage usage_of(const CLI::App& app) {
  CommandUsage usage{app.get_name(), app.get_description()};
  // It is the second line of the footer.
  if (const std::string footer = app.get_footer(); footer.starts_with("Example:")) {
    const std::size_t start = footer.find("longreach");
    usage.example = footer.substr(start, footer.find('\n', start) - start);
  }
  for (const CLI::Option* option : app.get_options()) {
    OptionUsage& described = usage.options.emplace_back();
    for (const std::string& name : option->get_snames()) described.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) described.names.push_back("--" + name);
    if (described.names.empty()) described.names.push_back(option->get_name(true));
    if (option->get_items_expected_max() > 0) described.kind = option->get_type_name();
    described.help = option->get_description();
    described.heading = described.positional() ? "Positionals" : option->get_group();
  }
  for (const CLI::App* command : app.get_subcommands({})) usage.commands.push_back(usage_of(*command));
  return usage;
}

}  // namespace longreach::tools
