#include "tools/documents/globs.h"

#include <fmt/core.h>

#include <vector>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kMostAlternatives = 1024;

std::invalid_argument bad_glob(std::string_view glob, std::string_view fault) {
  return std::invalid_argument(fmt::format("the glob '{}' {}.", printable_line(glob), fault));
}

// Takes an escape, a class or a byte from the start of `rest`.
std::string_view take_element(std::string_view glob, std::string_view& rest) {
  std::size_t last = rest.front() == '\\' ? 1 : 0;
  // A bracket that comes first in a class is a member of it.
  if (rest.front() == '[') last = rest.find(']', rest.starts_with("[!") || rest.starts_with("[^") ? 3 : 2);
  if (last >= rest.size())
    throw bad_glob(glob,
                   fmt::format("has an unfinished {0}. For the character itself, write \\{0}", rest.front()));
  const std::string_view element = rest.substr(0, last + 1);
  rest.remove_prefix(element.size());
  return element;
}

// All that `rest` stands for, up to its end or, `in_braces`, up to the end of one alternative.
std::vector<std::string> expand_braces(std::string_view glob, std::string_view& rest, bool in_braces) {
  std::vector<std::string> patterns{""};
  while (!rest.empty() && !(in_braces && (rest.front() == ',' || rest.front() == '}'))) {
    std::vector<std::string> endings{std::string(take_element(glob, rest))};
    if (endings.front() == "{") {
      if (in_braces) throw bad_glob(glob, "has braces within braces. Give it as several globs");
      endings.clear();
      do {
        for (std::string& ending : expand_braces(glob, rest, true)) endings.push_back(std::move(ending));
        if (rest.empty()) throw bad_glob(glob, "has an unfinished {. For the character itself, write \\{");
      } while (take_element(glob, rest) == ",");
    }
    if (patterns.size() * endings.size() > kMostAlternatives)
      throw bad_glob(glob, fmt::format("has over {} alternatives. Use * or a class", kMostAlternatives));
    std::vector<std::string> longer;
    for (const std::string& pattern : patterns) {
      for (const std::string& ending : endings) longer.push_back(pattern + ending);
    }
    patterns = std::move(longer);
  }
  return patterns;
}

std::string lines_of_glob(std::string_view glob) {
  if (glob.find('\n') != std::string_view::npos) throw bad_glob(glob, "has a line break. Write ? for it");
  std::string_view rest = glob.substr(glob.starts_with('!') ? 1 : 0);
  std::string lines;
  for (std::string& pattern : expand_braces(glob, rest, false)) {
    if (pattern.starts_with("./")) pattern.erase(0, 1);
    if (pattern.starts_with('#') || pattern.starts_with('!')) lines += '\\';
    lines.append(pattern).append("\n");
  }
  return lines;
}

}  // namespace

GlobFilter::GlobFilter(std::span<const std::string> include, std::span<const std::string> exclude) {
  std::string included;
  std::string excluded;
  for (const std::string& glob : include)
    (glob.starts_with('!') ? excluded : included) += lines_of_glob(glob);
  for (const std::string& glob : exclude) excluded += lines_of_glob(glob);
  if (!included.empty()) include_.emplace(included);
  if (!excluded.empty()) exclude_.emplace(excluded);
}

bool GlobFilter::rejects(const std::filesystem::path& folder, const std::filesystem::path& entry,
                         bool is_folder) const {
  const auto matches = [&](const PatternList& patterns) {
    return patterns.match(entry, is_folder) == PatternList::Match::kPattern ||
           patterns.match((folder / entry).lexically_normal(), is_folder) == PatternList::Match::kPattern;
  };
  return (exclude_ && matches(*exclude_)) || (include_ && !is_folder && !matches(*include_));
}

}  // namespace longreach::tools
