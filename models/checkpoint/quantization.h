#pragma once

#include <optional>

#include "models/checkpoint/config.h"
#include "models/checkpoint/config_keys.h"

namespace longreach::models {

// Nothing, if the checkpoint is not quantised. Throws ModelError for any kind but AWQ and GPTQ.
std::optional<Quantization> read_quantization(const ConfigKeys& config);

}  // namespace longreach::models
