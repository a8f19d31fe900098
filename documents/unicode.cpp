#include "documents/unicode.h"

#include <fmt/core.h>
#include <utf8proc.h>

namespace longreach::documents {
namespace {

bool is_space(const Character& c) {
  if (c.code < 0x80) return c.code == ' ' || (c.code >= '\t' && c.code <= '\r');
  const utf8proc_category_t category = utf8proc_category(c.code);
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
         category == UTF8PROC_CATEGORY_ZP || c.code == 0x200B || c.code == 0xFEFF;
}

bool is_control(std::int32_t code) {
  const bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return reorders || utf8proc_category(code) == UTF8PROC_CATEGORY_CC;
}

std::string spell_out(std::string_view text, bool keep_layout) {
  std::string shown;
  while (!text.empty()) {
    const Character c = take_character(text);
    if (c.valid() && (!is_control(c.code) || (keep_layout && (c.code == '\n' || c.code == '\t')))) {
      shown += c.bytes;
    } else if (c.bytes.size() == 1) {
      shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(c.bytes[0]));
    } else {
      shown += fmt::format("\\u{:04x}", c.code);
    }
  }
  return shown;
}

}  // namespace

Character take_character(std::string_view& text) {
  std::int32_t code = -1;
  const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                     static_cast<utf8proc_ssize_t>(text.size()), &code);
  const Character c = size > 0 ? Character{code, text.substr(0, size)} : Character{-1, text.substr(0, 1)};
  text.remove_prefix(c.bytes.size());
  return c;
}

std::size_t valid_prefix(std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    if (!take_character(rest).valid()) return text.size() - rest.size() - 1;
  }
  return text.size();
}

std::string_view trim(std::string_view text) {
  for (std::string_view rest = text; !rest.empty() && is_space(take_character(rest));) text = rest;
  while (!text.empty()) {
    // No space has over three bytes.
    std::size_t start = text.size() - 1;
    while (start > 0 && text.size() - start < 3 && (text[start] & 0xC0) == 0x80) --start;
    std::string_view last = text.substr(start);
    if (!is_space(take_character(last)) || !last.empty()) break;
    text = text.substr(0, start);
  }
  return text;
}

std::string lower_ascii(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return lowered;
}

std::string printable(std::string_view text) { return spell_out(text, true); }

std::string printable_line(std::string_view text) { return spell_out(text, false); }

}  // namespace longreach::documents
