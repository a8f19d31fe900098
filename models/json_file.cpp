#include "models/json_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "models/error.h"
#include "models/input_file.h"

namespace longreach::models {
namespace {

// A pass of its own, since the parser takes quadratic time on long arrays when it is given a callback.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxJsonDepth) return true;
    } else if (c == ']' || c == '}') {
      --depth;
    }
  }
  return false;
}

}  // namespace

nlohmann::json read_json(const std::filesystem::path& path) {
  const InputFile file(path);
  file.refuse_lfs_pointer();
  if (file.size() > kMaxJsonBytes) {
    throw ModelError(fmt::format("{} has {} bytes; the limit for a JSON file is {} MiB", path.string(),
                                 file.size(), kMaxJsonBytes >> 20));
  }
  return parse_json(file.read(0, file.size()), path);
}

nlohmann::json parse_json(std::string_view text, const std::filesystem::path& source) {
  if (nests_too_deeply(text)) {
    throw ModelError(
        fmt::format("{} nests deeper than the limit of {} levels", source.string(), kMaxJsonDepth));
  }
  try {
    nlohmann::json value = nlohmann::json::parse(text);
    if (!value.is_object()) throw_damaged(source, "does not hold a JSON object");
    return value;
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) throw_damaged(source, "is cut off: its JSON ends early");
    const std::string_view before = text.substr(0, error.byte - 1);
    throw_damaged(source, fmt::format("is not valid JSON at line {}", 1 + std::ranges::count(before, '\n')));
  } catch (const nlohmann::json::out_of_range&) {
    throw_damaged(source, "holds a number that is too large");
  }
}

}  // namespace longreach::models
