#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/device.h"

namespace longreach::kernels {

// The instruction sets that this processor can run, from "reference" to the fastest.
std::vector<std::string> usable_instruction_sets();

// The CPU, on one of usable_instruction_sets(), or on the fastest for "auto". Throws std::invalid_argument
// for any other name.
std::unique_ptr<Device> open_cpu(std::string_view instruction_set, int threads);

}  // namespace longreach::kernels
