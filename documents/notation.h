#pragma once

#include <string>
#include <string_view>

// How every format writes what plain text has no form for.
namespace longreach::documents {

inline std::string_view check_box(bool ticked) { return ticked ? "[x]" : "[ ]"; }

inline constexpr const char* kStrike = "~~";
inline std::string struck_out(std::string_view text) { return kStrike + std::string(text) + kStrike; }

// A power, an index or a part of a fraction: in parentheses, unless it is one number, word or character.
std::string grouped(std::string_view term);

// Enough backticks to enclose the text as a block of code in Markdown.
std::string fence_for(std::string_view text);

// In capitals, of 1 to 3,999.
std::string roman_numeral(int number);

}  // namespace longreach::documents
