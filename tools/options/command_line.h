#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tools/commands.h"

namespace longreach::tools {

using Command = std::variant<AskCommand, ChatCommand, ServeCommand, PlanCommand, StoreCommand, ExtractCommand,
                             TokenizeCommand, BenchCommand, EvalCommand, StressCommand, SelftestCommand>;

// Parses the arguments that follow the program's name, configures the console as they ask, and warns of any
// that will have no effect. Returns nothing once it has printed the help, the version, the manual or a
// completion script. Throws std::invalid_argument for wrong usage.
std::optional<Command> parse_command_line(std::vector<std::string> arguments, Console& console);

}  // namespace longreach::tools
