#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace longreach::tools {

std::string to_base64(std::string_view bytes);

// Either alphabet, with or without padding and line breaks. Nothing, if it is not base64.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace longreach::tools
