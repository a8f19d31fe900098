#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// What the readers' parsers share.
namespace longreach::documents {

inline bool is_digit(std::int32_t code) { return code >= '0' && code <= '9'; }

// Whether a list such as " one two " has the word.
bool is_among(std::string_view word, std::string_view list);

std::vector<std::string> split(std::string_view text, char separator);

// Removes the first line, and returns it without its line feed.
std::string_view take_line(std::string_view& text);

// U+FFFD for what is no character, and nothing for 0.
std::string encode_utf8(std::int32_t code);

}  // namespace longreach::documents
