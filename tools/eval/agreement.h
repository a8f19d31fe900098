#pragma once

#include "tools/commands.h"

namespace longreach::tools {

inline constexpr const char* kAgreementTask = "agreement";

// Prints how closely the command's attention follows dense attention, on a set's text and on its questions.
void run_agreement(const EvalCommand& command, Console& console);

}  // namespace longreach::tools
