#pragma once

#include <filesystem>
#include <string_view>

namespace longreach::test {

enum class Values { kRandom, kZeros };

// Writes a Qwen2 checkpoint with synthetic weights in bfloat16, whose tokens are bytes. `shape` is "tiny",
// "small" or "7b", which is Qwen2.5-7B's. Throws std::invalid_argument for another.
void write_checkpoint(std::string_view shape, const std::filesystem::path& folder,
                      Values values = Values::kRandom);

}  // namespace longreach::test
