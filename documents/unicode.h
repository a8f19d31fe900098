#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace longreach::documents {

// One character of UTF-8 text, or one byte that starts none.
struct Character {
  std::int32_t code = -1;
  std::string_view bytes;

  bool valid() const { return code >= 0; }
};

// Removes the first character from a text that is not empty.
Character take_character(std::string_view& text);

// The bytes before the first one that is not UTF-8.
std::size_t valid_prefix(std::string_view text);
inline bool is_utf8(std::string_view text) { return valid_prefix(text) == text.size(); }

// Without the white space and invisible characters at its ends.
std::string_view trim(std::string_view text);
inline bool is_blank(std::string_view text) { return trim(text).empty(); }

// With A to Z in lower case, and all else as it is.
std::string lower_ascii(std::string_view text);

// Text that cannot command a terminal: control characters, bidirectional overrides and invalid bytes are
// spelled out, as in "\x1b". Line feeds and tabs stay.
std::string printable(std::string_view text);
// The same for a name or a heading, in which they are spelled out too.
std::string printable_line(std::string_view text);

}  // namespace longreach::documents
