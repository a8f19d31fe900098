#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace longreach::models {

// Makes text from a file or a server fit for an error message: control characters and invalid UTF-8 become
// \xNN, and all after about `limit` bytes becomes "...".
std::string printable(std::string_view text, std::size_t limit = 120);

}  // namespace longreach::models
