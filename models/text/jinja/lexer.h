#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace longreach::models::jinja {

struct Lexeme {
  // The delimiters {{ }} {% %} are symbols. A string's text has its escapes resolved.
  enum class Type : std::uint8_t { kData, kName, kNumber, kString, kSymbol, kEnd };

  Type type;
  std::string text;
  int line;
};

// Cuts a template into lexemes, of which the last is kEnd. It drops comments, and the white space that Jinja
// drops with trim_blocks and lstrip_blocks. Throws Error, with the line.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace longreach::models::jinja
