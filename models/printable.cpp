#include "models/printable.h"

#include <fmt/core.h>

#include "models/utf8.h"

namespace longreach::models {
namespace {

// The length of the character that `text` starts with, or 0 if it must be escaped.
std::size_t printable_length(std::string_view text) {
  const auto [code, size, status] = utf8::first(text);
  const bool control = code < ' ' || (code >= 0x7F && code < 0xA0);
  return status == utf8::Status::kValid && !control ? size : 0;
}

}  // namespace

std::string printable(std::string_view text, std::size_t limit) {
  std::string result;
  while (!text.empty() && result.size() < limit) {
    if (const std::size_t length = printable_length(text)) {
      result += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    }
  }
  return text.empty() ? result : result + "...";
}

}  // namespace longreach::models
