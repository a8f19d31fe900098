#include "models/json_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "models/error.h"
#include "models/input_file.h"

namespace longreach::models {
namespace {

// Calls `visit` with the offset of each byte that is no part of a string.
void for_each_unquoted(std::string_view text, const auto& visit) {
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted) {
      visit(i);
    } else if (text[i] == '\\') {
      ++i;
    }
  }
}

// A pass of its own, since the parser takes quadratic time on long arrays when it is given a callback.
bool nests_too_deeply(std::string_view text) {
  std::int64_t depth = 0;
  std::int64_t deepest = 0;
  for_each_unquoted(text, [&](std::size_t i) {
    if (text[i] == '[' || text[i] == '{') deepest = std::max(deepest, ++depth);
    if (text[i] == ']' || text[i] == '}') --depth;
  });
  return deepest > kMaxJsonDepth;
}

// Python writes three floats as bare words, which JSON lacks. Gives nothing if the text has none.
std::optional<std::string> with_tagged_floats(std::string_view text) {
  std::string tagged;
  std::size_t done = 0;
  for_each_unquoted(text, [&](std::size_t i) {
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      if (i < done || text[i] != word.front() || !text.substr(i).starts_with(word)) continue;
      tagged += fmt::format(R"({}{{"{}":"{}"}})", text.substr(done, i - done), kFloatTag, word);
      done = i + word.size();
    }
  });
  if (done == 0) return std::nullopt;
  return tagged.append(text.substr(done));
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
  const std::optional<std::string> tagged = with_tagged_floats(text);
  if (tagged) text = *tagged;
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
