#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace longreach::tools {

struct DecodedText {
  std::string text;      // UTF-8 with "\n" line ends, and no byte-order mark.
  std::string encoding;  // What the bytes were read as, by iconv's name for it.
};

// Reads UTF-8, UTF-16 or UTF-32, and other text as `legacy`. Without that, it must be recognisable as
// Windows-1252, GBK or Shift-JIS. Throws std::runtime_error for binary data, for damage and for any other
// encoding; the message calls the file `name`, and says what would mend it.
DecodedText decode_text(std::string_view name, std::string bytes,
                        const std::optional<std::string>& legacy = {});

// Throws as decode_text() would, if a file that begins so is binary data.
void refuse_binary_start(std::string_view name, std::string_view head);

// Whether it is a name of UTF-8, UTF-16 or UTF-32.
bool is_unicode_encoding(std::string_view name);

// Whether iconv knows an encoding, and it is none of Unicode's.
bool is_legacy_encoding(const std::string& name);

// Decodes a text that comes in pieces and cannot be refused, such as a log. The first pieces that tell its
// encoding settle that. Until then a stray byte is read as Windows-1252, and after that as U+FFFD.
class StreamDecoder {
 public:
  explicit StreamDecoder(std::optional<std::string> legacy) : legacy_(std::move(legacy)) {}

  // It holds back a character, or a line end, that may be unfinished.
  std::string decode(std::string_view bytes);
  // What was held back, at the end of the text.
  std::string finish();
  std::int64_t replaced() const { return replaced_; }

 private:
  std::optional<std::string> legacy_;
  std::string encoding_;  // Empty while all has been ASCII.
  bool started_ = false;
  std::string held_bytes_;
  std::string held_text_;
  std::int64_t replaced_ = 0;
};

}  // namespace longreach::tools
