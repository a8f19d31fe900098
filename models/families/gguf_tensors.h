#pragma once

#include <filesystem>

#include "models/decoder/config.h"

namespace longreach::models {

inline constexpr const char* kGgufEmbedding = "token_embd.weight";

// Gives a family's config the names, the types and the rope's factors that a GGUF model has. Throws
// ModelError for a tensor of a type that is not supported, or that the model would not read.
void adopt_gguf_tensors(const std::filesystem::path& file, const TensorFiles& tensors, DecoderConfig& config);

}  // namespace longreach::models
