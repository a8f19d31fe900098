#include "tools/serve/percent.h"

#include <fmt/core.h>

#include <cctype>
#include <charconv>

namespace longreach::tools {

std::string percent_decode(std::string_view text) {
  std::string plain;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view digits = text.substr(i + 1, 2);
    unsigned char byte = 0;
    const bool escape =
        text[i] == '%' && std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.begin() + 2;
    plain += escape ? static_cast<char>(byte) : text[i];
    i += escape ? 2 : 0;
  }
  return plain;
}

std::string percent_encode(std::string_view text) {
  std::string escaped;
  for (const unsigned char byte : text) {
    const bool stays = byte < 0x80 && (std::isalnum(byte) != 0 || byte == '-' || byte == '.' || byte == '_');
    escaped += stays ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace longreach::tools
