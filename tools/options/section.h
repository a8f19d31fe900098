#pragma once

#include <functional>
#include <string>

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace longreach::tools {

using Text = const std::string&;

// Adds options to one command, under one heading of its help. It spares its users the compile time of CLI11.
struct Section {
  CLI::App& command;
  std::string heading;

  // An option that takes one value each time it is given. `take` throws std::invalid_argument to refuse it.
  // Options are taken in the order in which they were added.
  CLI::Option* value(Text names, Text kind, Text help, const std::function<void(Text)>& take) const;
  // The same, with a variable of the environment as its default.
  void value(Text names, Text variable, Text kind, Text help, const std::function<void(Text)>& take) const;

  void flag(Text names, Text help, bool& target) const;
  void flag(Text names, Text help, const std::function<void()>& take) const;
  // A flag that asks for what is done anyway.
  void idle_flag(Text names, Text help) const;
};

}  // namespace longreach::tools
