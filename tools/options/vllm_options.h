#pragma once

#include <optional>
#include <string_view>

#include "tools/commands.h"
#include "tools/options/section.h"

// The options of `vllm serve` that have no counterpart here.
namespace longreach::tools {

// Those that ask for what is done anyway, or that mean one of ours.
void add_vllm_options(const Section& section, ServeCommand& command);

// For one that asks for something else: why it is refused, and what to do instead.
std::optional<std::string_view> vllm_refusal(std::string_view option);

}  // namespace longreach::tools
