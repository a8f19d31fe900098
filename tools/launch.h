#pragma once

#include "tools/options/command_line.h"

namespace longreach::tools {

// Runs a command. Under mpirun, one that has a model runs on rank 0, and the other ranks follow it.
void launch(Command command, Console& console);

}  // namespace longreach::tools
