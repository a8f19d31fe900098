#include "tools/sample_text.h"

#include <fmt/core.h>

#include <filesystem>
#include <set>
#include <stdexcept>

#include "tools/documents/input.h"
#include "tools/quantity.h"

namespace longreach::tools {

std::string read_sample_text(const std::optional<std::string>& file, std::optional<std::int64_t> ram_bytes,
                             Console& console) {
  InputReader input(console, ram_bytes);
  if (file) return input.read(*file).text;

  constexpr const char* kLicences = "/usr/share/common-licenses";
  std::set<std::filesystem::path> files;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(kLicences, missing)) {
    if (entry.is_regular_file() && !entry.is_symlink()) files.insert(entry.path());
  }
  if (files.empty())
    throw std::runtime_error(fmt::format("there is no text in {}. Give one with --text FILE.", kLicences));
  std::string text;
  for (const std::filesystem::path& licence : files) text += input.read(licence).text;
  return text;
}

void note_if_repeated(std::int64_t text_tokens, std::int64_t wanted_tokens, Console& console) {
  if (text_tokens >= wanted_tokens) return;
  console.note(fmt::format("The text has {} tokens, so it is repeated to reach {}.",
                           format_count(text_tokens), format_count(wanted_tokens)));
}

}  // namespace longreach::tools
