#include "tools/unicode.h"

#include <utf8proc.h>

namespace longreach::tools {

int columns(std::string_view line) {
  int width = 0;
  while (!line.empty()) width += utf8proc_charwidth(take_character(line).code);
  return width;
}

std::string fit(std::string_view line, int width) {
  if (columns(line) <= width) return std::string(line);
  std::string kept;
  for (int used = 3; !line.empty();) {
    const Character c = take_character(line);
    used += utf8proc_charwidth(c.code);
    if (used > width) break;
    kept += c.bytes;
  }
  return kept + "...";
}

}  // namespace longreach::tools
