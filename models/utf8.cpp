#include "models/utf8.h"

#include <utf8proc.h>

#include <array>

namespace longreach::models::utf8 {

void append(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  text.append(bytes.begin(),
              bytes.begin() + utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data()));
}

}  // namespace longreach::models::utf8
