#include "tools/options/section.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <stdexcept>

namespace longreach::tools {

CLI::Option* Section::value(Text names, Text kind, Text help, const std::function<void(Text)>& take) const {
  const auto take_all = [take, names](const CLI::results_t& texts) {
    try {
      for (Text text : texts) take(text);
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(names, error.what());
    }
    return true;
  };
  return command.add_option(names, CLI::callback_t(take_all), help)->type_name(kind)->group(heading);
}

void Section::value(Text names, Text variable, Text kind, Text help,
                    const std::function<void(Text)>& take) const {
  value(names, kind, help, take)->envname(variable);
}

void Section::flag(Text names, Text help, bool& target) const {
  flag(names, help, [&target] { target = true; });
}

void Section::flag(Text names, Text help, const std::function<void()>& take) const {
  command.add_flag_callback(names, take, help)->group(heading);
}

void Section::idle_flag(Text names, Text help) const {
  command.add_flag(names)->description(help)->group(heading);
}

}  // namespace longreach::tools
