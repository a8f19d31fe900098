#pragma once

#include "tools/commands.h"

namespace longreach::tools {

inline constexpr const char* kPerplexityTask = "perplexity";

// Prints, for each length, the perplexity of stretches of the prose under the command's attention, and under
// dense attention.
void run_perplexity(const EvalCommand& command, Console& console);

}  // namespace longreach::tools
