#pragma once

#include <string>
#include <utility>
#include <vector>

#include "engine/reader.h"

namespace longreach::tools {

// What one of InfLLM's YAML files asks for, in our words.
struct InfLlmConfig {
  std::vector<std::pair<std::string, std::string>> options;  // Such as {"--window", "4096"}.
  std::string note;  // One line on what differs from InfLLM, with the keys that have no effect.
};

// Throws std::invalid_argument, which names the file and the key.
InfLlmConfig read_infllm_config(const Document& file);

}  // namespace longreach::tools
