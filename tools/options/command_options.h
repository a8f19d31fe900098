#pragma once

#include "tools/commands.h"
#include "tools/options/section.h"

namespace longreach::tools {

// Each adds a command with its own options, and returns it. What they fill in must outlive the parsing.
CLI::App& add_command(CLI::App& app, AskCommand& command);
CLI::App& add_command(CLI::App& app, ChatCommand& command);
CLI::App& add_command(CLI::App& app, ServeCommand& command);
CLI::App& add_command(CLI::App& app, PlanCommand& command);
CLI::App& add_command(CLI::App& app, StoreCommand& command);
CLI::App& add_command(CLI::App& app, ExtractCommand& command);
CLI::App& add_command(CLI::App& app, TokenizeCommand& command);
CLI::App& add_command(CLI::App& app, BenchCommand& command);
CLI::App& add_command(CLI::App& app, EvalCommand& command);
CLI::App& add_command(CLI::App& app, StressCommand& command);
CLI::App& add_command(CLI::App& app, SelftestCommand& command);

}  // namespace longreach::tools
