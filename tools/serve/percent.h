#pragma once

#include <string>
#include <string_view>

// The escapes of URLs, such as %20.
namespace longreach::tools {

// A percent sign that starts no escape stays.
std::string percent_decode(std::string_view text);
// Only letters, digits and "-._" stay.
std::string percent_encode(std::string_view text);

}  // namespace longreach::tools
