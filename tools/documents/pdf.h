#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "engine/reader.h"

namespace longreach::tools {

bool is_pdf(std::string_view head);

struct PdfText {
  std::string text;
  std::vector<Landmark> landmarks;  // One for each page that has text.
  std::int64_t pages = 0;
  std::vector<std::int64_t> picture_pages;  // Those that show something, and have no text.
};

// The text in reading order. `on_size` gets its bytes so far after each page, and may throw. Throws
// std::runtime_error for a PDF that is damaged, needs a password, or has only pictures.
PdfText read_pdf(std::string_view name, std::string_view bytes,
                 const std::function<void(std::int64_t)>& on_size);

}  // namespace longreach::tools
