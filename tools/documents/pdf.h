#pragma once

#include <cstdint>
#include <functional>
#include <span>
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
// std::runtime_error for a PDF that is damaged, or needs a password.
PdfText read_pdf(std::string_view name, std::string_view bytes,
                 const std::function<void(std::int64_t)>& on_size);

// Calls take(page, file) with a PNG of each of these pages, of a PDF that read_pdf() has taken.
void render_pages(std::string_view bytes, std::span<const std::int64_t> pages,
                  const std::function<void(std::int64_t, std::string)>& take);

}  // namespace longreach::tools
