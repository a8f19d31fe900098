#include "documents/file.h"

#include <fmt/core.h>

#include <filesystem>

#include "documents/unicode.h"

namespace longreach::documents {

std::string File::extension() const { return lower_ascii(std::filesystem::path(name).extension().native()); }

void File::refuse(std::string_view why) const {
  throw ReadError(fmt::format("{} {}", printable_line(name), why));
}

void File::warn(std::string_view why) const { options.warn(fmt::format("{} {}", printable_line(name), why)); }

void File::check_text(std::int64_t more_bytes) const {
  if (more_bytes <= options.max_text_bytes - usage.text_bytes) return;
  throw TooMuchText(
      fmt::format("{} takes the text past the limit of {} bytes. Give only the part that matters.",
                  printable_line(name), options.max_text_bytes));
}

void File::count_text(std::int64_t more_bytes) const {
  check_text(more_bytes);
  usage.text_bytes += more_bytes;
}

}  // namespace longreach::documents
