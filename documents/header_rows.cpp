#include "documents/header_rows.h"

#include <algorithm>
#include <locale>
#include <set>

#include "documents/unicode.h"

namespace longreach::documents {

bool may_lie_above_header(std::span<const std::string> row, std::size_t width) {
  const std::size_t filled = row.size() - std::ranges::count_if(row, is_blank);
  return filled < width && 2 * filled <= width + 1;
}

bool names_columns(std::span<const std::string> row, std::size_t width) {
  const auto is_name = [](std::string_view cell) {
    // A digit near the start makes it an amount or a date.
    return !is_blank(cell) && (looks_like_year(cell) || std::isalpha(cell[0], std::locale::classic()) ||
                               cell.substr(0, 4).find_first_of("0123456789") == std::string_view::npos);
  };
  return width > 2 && row.size() >= width && (is_blank(row[0]) || is_name(row[0])) &&
         std::ranges::all_of(row.subspan(1, width - 1), is_name);
}

bool join_groups(std::span<const std::string> groups, std::vector<std::string>& names) {
  constexpr std::size_t kLongestGroup = 512;
  std::set<std::string_view> seen;
  if (std::ranges::all_of(names,
                          [&](std::string_view name) { return name.empty() || seen.insert(name).second; }) ||
      std::ranges::any_of(groups, [](const std::string& group) { return group.size() > kLongestGroup; }))
    return false;
  names.resize(std::max(names.size(), groups.size()));
  std::string group;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i < groups.size() && !is_blank(groups[i])) group = groups[i] + ' ';
    names[i].insert(0, group);
  }
  return true;
}

bool looks_like_year(std::string_view text) {
  return text.size() == 4 && text >= "1900" && text <= "2100" &&
         text.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace longreach::documents
