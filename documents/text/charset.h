#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

// ICU's detection and conversion. The name of an encoding means what it does in a browser.
namespace longreach::documents {

inline constexpr const char* kUtf8 = "UTF-8";

bool is_known_encoding(const std::string& name);
// UTF-16 or UTF-32.
bool is_wide_encoding(const std::string& name);

// That of a byte-order mark, or the wide one that the first bytes look like.
std::optional<std::string> unicode_signature(std::string_view head);

// Of text that is not valid UTF-8, and may be that with stray bytes. Nothing, if it is uncertain.
std::optional<std::string> detect_encoding(std::string_view bytes);

// Turns a stream of bytes into UTF-8, with U+FFFD for what is invalid. The encoding must be known.
class Converter {
 public:
  explicit Converter(const std::string& encoding);
  Converter(Converter&&) noexcept;
  Converter& operator=(Converter&&) noexcept;
  ~Converter();

  // It holds back an unfinished character, unless these bytes are the last.
  std::string convert(std::string_view bytes, bool last = true);
  std::int64_t replaced() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach::documents
