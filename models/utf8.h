#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace longreach::models::utf8 {

inline constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
// U+2581, which SentencePiece writes for a space.
inline constexpr std::string_view kSpaceMark = "\xE2\x96\x81";

enum class Status : std::uint8_t { kValid, kInvalid, kUnfinished };

struct Character {
  char32_t code = U'\uFFFD';
  std::size_t size = 1;
  Status status = Status::kInvalid;
};

constexpr bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// The first character of a text that is not empty. A bad one is U+FFFD, and covers the longest run of bytes
// that could have begun a good one, so the count of replacements is the same as in Python or a browser.
constexpr Character first(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1, Status::kValid};
  if (lead < 0xC2 || lead > 0xF4) return {};

  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The range of the second byte rules out overlong forms, surrogates and codes beyond U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (i == text.size()) return {.size = i, .status = Status::kUnfinished};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {.size = i};
    code = code << 6 | (byte & 0x3FU);
  }
  return {code, size, Status::kValid};
}

void append(std::string& text, char32_t code);

}  // namespace longreach::models::utf8
