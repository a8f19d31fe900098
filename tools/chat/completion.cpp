#include "tools/chat/completion.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

namespace fs = std::filesystem;

std::string expand_home(std::string path) {
  const char* home = std::getenv("HOME");
  if (home != nullptr && (path == "~" || path.starts_with("~/"))) path.replace(0, 1, home);
  return path;
}

}  // namespace

std::string complete(std::string_view line, std::span<const std::string> commands) {
  if (!line.starts_with('/')) return "";
  std::optional<std::string> shared;
  const auto offer = [&](std::string_view typed, std::string_view whole) {
    if (!whole.starts_with(typed) || printable_line(whole) != whole) return;
    whole.remove_prefix(typed.size());
    if (!shared) shared = whole;
    shared->erase(std::ranges::mismatch(*shared, whole).in1, shared->end());
  };
  if (const std::size_t space = line.find(' '); space == std::string_view::npos) {
    for (const std::string& command : commands) offer(line, command + ' ');
  } else {
    const fs::path path = expand_home(std::string(line.substr(space + 1)));
    std::error_code error;
    for (fs::directory_iterator entry(path.has_parent_path() ? path.parent_path() : ".", error), end;
         !error && entry != end; entry.increment(error)) {
      std::error_code unknown;
      offer(path.filename().native(),
            entry->path().filename().native() + (entry->is_directory(unknown) ? "/" : ""));
    }
  }
  return shared ? shared->substr(0, valid_prefix(*shared)) : "";
}

std::string typed_path(std::string_view text) {
  if (std::error_code unknown; fs::exists(text, unknown)) return std::string(text);
  if (text.size() > 1 && (text[0] == '"' || text[0] == '\'') && text.ends_with(text[0]))
    return expand_home(std::string(text.substr(1, text.size() - 2)));
  std::string path;
  for (std::size_t i = 0; i < text.size(); ++i)
    path += text[i] == '\\' && i + 1 < text.size() ? text[++i] : text[i];
  return expand_home(std::move(path));
}

}  // namespace longreach::tools
