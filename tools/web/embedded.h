#pragma once

#include <span>
#include <string_view>

namespace longreach::tools {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

// The HTML, CSS, JavaScript and SVG of this folder.
std::span<const EmbeddedFile> embedded_files();

}  // namespace longreach::tools
