#pragma once

#include <string>
#include <string_view>

namespace longreach::tools {

struct DecodedText {
  std::string text;           // UTF-8 with "\n" line ends, and no byte-order mark.
  std::string_view encoding;  // What the bytes were read as, by iconv's name for it.
};

// Reads UTF-8, UTF-16, UTF-32 or Windows-1252. Throws std::runtime_error for binary data, for damage and for
// any other encoding; the message calls the file `name`, and gives the iconv command that would mend it.
DecodedText decode_text(std::string_view name, std::string bytes);

}  // namespace longreach::tools
