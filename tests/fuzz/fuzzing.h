#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "tests/support/temp_dir.h"

namespace longreach::test {

inline std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Removes the text up to the first line of four equal signs, and returns it.
inline std::string_view take_part(std::string_view& text) {
  constexpr std::string_view kRule = "\n====\n";
  const std::string_view part = text.substr(0, text.find(kRule));
  text.remove_prefix(std::min(part.size() + kRule.size(), text.size()));
  return part;
}

inline const TempDir& scratch_folder() {
  static const TempDir folder;
  return folder;
}

inline void require(bool property) {
  if (!property) std::abort();
}

}  // namespace longreach::test
