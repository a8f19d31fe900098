#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

namespace longreach::models {

// Of a config, an index, a vocab.json or the header of a safetensors file. The largest have a few MB.
inline constexpr std::int64_t kMaxJsonBytes = std::int64_t{128} << 20;
// Copying or printing a value recurses, so depth must be bounded.
inline constexpr int kMaxJsonDepth = 64;
// Python's Infinity, -Infinity and NaN are read as transformers 5 writes them: {"__float__": "NaN"}.
inline constexpr std::string_view kFloatTag = "__float__";

// Reads a file that holds one JSON object, with or without a byte-order mark. Throws a ModelError that names
// the file if it is unreadable, a git-lfs pointer, not such an object, or beyond the limits above.
nlohmann::json read_json(const std::filesystem::path& path);

// The same for `text`, which is a part of the file `source`.
nlohmann::json parse_json(std::string_view text, const std::filesystem::path& source);

}  // namespace longreach::models
