#include "tools/base64.h"

#include <openssl/evp.h>

namespace longreach::tools {
namespace {

unsigned char* bytes_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

std::string to_base64(std::string_view bytes) {
  constexpr std::size_t kPiece = 3 << 20;  // The library counts in ints.
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  for (std::size_t done = 0; done < bytes.size(); done += kPiece) {
    const std::string_view piece = bytes.substr(done, kPiece);
    EVP_EncodeBlock(bytes_of(text) + done / 3 * 4, reinterpret_cast<const unsigned char*>(piece.data()),
                    static_cast<int>(piece.size()));
  }
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string digits;
  digits.reserve(text.size() + 3);
  for (const char c : text.substr(0, text.find_last_not_of("=\r\n ") + 1)) {
    if (c != '\r' && c != '\n' && c != ' ') digits += c == '-' ? '+' : c == '_' ? '/' : c;
  }
  if (digits.size() % 4 == 1 || digits.find('=') != std::string::npos) return std::nullopt;
  const std::size_t size = digits.size() * 3 / 4;
  digits.resize((digits.size() + 3) / 4 * 4, 'A');
  std::string bytes(digits.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(bytes_of(bytes), bytes_of(digits), static_cast<int>(digits.size())) < 0)
    return std::nullopt;
  bytes.resize(size);
  return bytes;
}

}  // namespace longreach::tools
