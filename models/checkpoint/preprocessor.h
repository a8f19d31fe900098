#pragma once

#include <filesystem>

#include "models/checkpoint/vision_config.h"

namespace longreach::models {

// Heeds what a preprocessor_config.json, or a processor_config.json, says of images. Throws ModelError.
void read_preprocessor(const std::filesystem::path& file, VisionConfig& vision);

}  // namespace longreach::models
