#pragma once

#include <filesystem>
#include <optional>

#include "models/checkpoint/gguf.h"
#include "models/decoder/config.h"

// Reads a checkpoint's config files, whatever its family.
namespace longreach::models {

// Reads config.json and, if there is one, generation_config.json. Throws ModelError for a family, or a
// key that changes the arithmetic, that the decoder does not implement.
DecoderConfig read_config(const std::filesystem::path& config,
                          const std::optional<std::filesystem::path>& generation_config);

// The same from a GGUF model's metadata and the names and types of its tensors.
DecoderConfig read_gguf_config(std::span<const GgufFile> parts);

// Heeds what a preprocessor_config.json, or a processor_config.json, says of images. Throws ModelError.
void read_preprocessor(const std::filesystem::path& file, VisionConfig& vision);

}  // namespace longreach::models
