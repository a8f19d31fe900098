#pragma once

#include <span>
#include <string>
#include <vector>

// The header of a table that marks none, as in CSV or on a sheet.
namespace longreach::documents {

// Whether a row may be a title, a label with its value, or the names of groups of columns.
bool may_lie_above_header(std::span<const std::string> row, std::size_t width);

// Whether it has a word or a year for each column, or for each but the first.
bool names_columns(std::span<const std::string> row, std::size_t width);

// Where names recur, as "Q1" does below "2023" and "2024", puts each one's group before it. Returns whether
// so.
bool join_groups(std::span<const std::string> groups, std::vector<std::string>& names);

bool looks_like_year(std::string_view text);

}  // namespace longreach::documents
