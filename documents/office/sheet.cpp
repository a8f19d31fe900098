#include "documents/office/sheet.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "documents/header_rows.h"
#include "documents/notation.h"
#include "documents/office/blocks.h"
#include "documents/office/unpacker.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

// A table with more places than this for each filled cell would be nearly all bars.
constexpr std::size_t kMaxPlacesPerCell = 32;

std::string column_letters(int column) {
  return (column >= 26 ? column_letters(column / 26 - 1) : "") + static_cast<char>('A' + column % 26);
}

}  // namespace

void Sheet::add(std::int64_t row, std::int64_t column, std::string_view text, bool is_number) {
  text = trim(text);
  if (text.empty()) return;
  if (row < 1 || row > kRows || column < 0 || column >= kColumns)
    file_.refuse(
        "has a cell beyond the 16,384 columns or 16 million rows of a sheet. Open it, and save a copy.");
  if (texts_.size() + text.size() > std::numeric_limits<std::uint32_t>::max())
    file_.refuse("has over 4 GiB of text in one sheet. Give only the part that matters.");
  cells_.push_back({static_cast<std::int32_t>(row), static_cast<std::int16_t>(column),
                    is_number && !looks_like_year(text), static_cast<std::uint32_t>(texts_.size()),
                    static_cast<std::uint32_t>(text.size())});
  texts_ += text;
  file_.check_text(std::ssize(texts_) + std::ssize(cells_));
  check_size();
}

void Sheet::merge(std::int64_t row, std::int64_t column, std::int64_t last_row, std::int64_t last_column) {
  if ((last_row <= row && last_column <= column) || row > kRows || column >= kColumns) return;
  merges_.push_back(
      {{static_cast<std::int32_t>(row), static_cast<std::int16_t>(column)}, last_row, last_column});
  check_size();
}

void Sheet::check_size(std::size_t rows) const {
  check_memory(file_, texts_.size() + cells_.size() * sizeof(Cell) + merges_.size() * sizeof(Merge) +
                          rows * sizeof(Row));
  if (cells_.size() % 65536 == 0) file_.options.poll();
}

void Sheet::sort_cells() {
  const auto place = [](const Cell& cell) { return std::pair(cell.row, cell.column); };
  if (!std::ranges::is_sorted(cells_, {}, place)) std::ranges::stable_sort(cells_, {}, place);
  cells_.erase(std::ranges::unique(cells_, {}, place).begin(), cells_.end());
}

std::vector<Sheet::Row> Sheet::split_rows() const {
  std::vector<Row> rows;
  for (auto start = cells_.begin(); start != cells_.end();) {
    const auto end =
        std::find_if(start, cells_.end(), [&](const Cell& cell) { return cell.row != start->row; });
    rows.emplace_back(std::exchange(start, end), end);
  }
  check_size(rows.size());
  return rows;
}

void Sheet::fill_merges() {
  std::ranges::sort(merges_, {}, [](const Merge& merge) { return merge.first.row; });
  const std::size_t filled = cells_.size();
  for (const Merge& merge : merges_) {
    const auto seek = [&](std::int32_t row, std::int16_t column) -> std::size_t {
      return std::ranges::lower_bound(cells_.begin(), cells_.begin() + filled, std::pair(row, column), {},
                                      [](const Cell& cell) { return std::pair(cell.row, cell.column); }) -
             cells_.begin();
    };
    const std::size_t first = seek(merge.first.row, merge.first.column);
    if (first == filled) continue;
    Cell copy = cells_[first];
    if (copy.row != merge.first.row || copy.column != merge.first.column) continue;
    for (std::size_t i = seek(copy.row + 1, 0); i < filled && cells_[i].row <= merge.last_row;
         i = seek(copy.row + 1, 0)) {
      copy.row = cells_[i].row;
      cells_.push_back(copy);
      check_size();
    }
  }
}

void Sheet::write(std::string_view name, int number, Writer& writer) {
  if (!cells_.empty()) {
    sort_cells();
    fill_merges();
    sort_cells();
    writer.locate(1, number);
    writer.heading(1);
    writer.text(name);
    write_rows(split_rows(), number, writer);
  }
  cells_.clear();
  merges_.clear();
  texts_.clear();
}

// The rows at the top of a band that lie above its header: a lone cell, or a label and its value over a wider
// table.
std::size_t Sheet::count_titles(Rows band) {
  const auto is_header = [](Row row) { return std::ranges::none_of(row, &Cell::is_data); };
  const std::size_t width = std::ranges::max(band, {}, &Row::size).size();
  std::size_t count = 0;
  for (; count < band.size() && band[count].size() == 1; ++count) {
    // The header of a table whose corner is empty.
    if (width == 2 && count + 1 < band.size() && band[count + 1].size() == 2 &&
        band[count + 1][1].column == band[count][0].column)
      return count;
  }
  const auto is_label = [](Row row) {
    return row.size() == 1 || (row.size() == 2 && row[1].column == row[0].column + 1);
  };
  const auto header = std::find_if_not(band.begin() + count, band.end(), is_label);
  const bool labelled =
      header != band.end() && header->size() >= 4 && header->size() + 1 >= width && is_header(*header);
  return labelled ? header - band.begin() : count;
}

// Empty rows part a sheet into bands. A band goes on with the table above, unless it has a header of its own.
void Sheet::write_rows(Rows rows, int page, Writer& writer, bool may_split) const {
  const auto write_block = [&](Rows block) {
    may_split ? write_side_by_side(block, page, writer) : write_table(block, page, writer);
  };
  std::size_t written = 0;    // The open table starts here,
  std::size_t table_end = 0;  // and lone cells may lie between its end and the band.
  std::set<int> columns;
  bool has_data = false;
  for (std::size_t start = 0, end = 0; start < rows.size(); start = end) {
    end = start + 1;
    while (end < rows.size() && rows[end][0].row == rows[end - 1][0].row + 1) ++end;
    const std::size_t first = start + count_titles(rows.subspan(start, end - start));
    if (first == end) continue;
    const Row top = rows[first];
    const auto known = static_cast<std::size_t>(
        std::ranges::count_if(top, [&](const Cell& cell) { return columns.contains(cell.column); }));
    const bool alike = first == table_end && known == top.size();
    const bool heads = std::ranges::none_of(top, &Cell::is_data) && end - first > 1 && (has_data || !alike);
    const bool lone_row = table_end - written == 1 && known < top.size();
    if (heads || lone_row || 2 * known <= top.size()) {
      write_block(rows.subspan(written, table_end - written));
      write_lines(rows.subspan(table_end, first - table_end), page, writer);
      written = first;
      columns.clear();
      has_data = false;
    }
    for (const Row row : rows.subspan(first, end - first)) {
      for (const Cell& cell : row) {
        columns.insert(cell.column);
        has_data |= cell.is_data;
      }
    }
    table_end = end;
  }
  write_block(rows.subspan(written, table_end - written));
  write_lines(rows.subspan(table_end), page, writer);
}

// The first columns of the tables that lie to the right of another. One table may have empty columns too, so
// each must have labels and numbers of its own, and repeat the first heading, start apart or have a title.
std::vector<int> Sheet::find_neighbours(Rows rows) const {
  struct Columns {
    const Cell* corner = nullptr;  // The top of the first.
    int top = 0;
    int bottom = 0;
    bool has_data = false;
    bool labelled = true;  // The first has no numbers.
    int width = 1;
    int cells_on_top = 1;
  };
  std::map<int, Columns> columns;
  for (const Row row : rows) {
    for (const Cell& cell : row) {
      Columns& column = columns.try_emplace(cell.column, Columns{&cell, cell.row}).first->second;
      column.bottom = cell.row;
      column.has_data |= cell.is_data;
      column.labelled = !column.has_data;
    }
  }
  std::vector<Columns> groups;
  for (const auto& [index, column] : columns) {
    if (!columns.contains(index - 1)) {
      groups.push_back(column);
      continue;
    }
    Columns& group = groups.back();
    group.cells_on_top = column.top < group.top ? 1 : group.cells_on_top + (column.top == group.top);
    group.top = std::min(group.top, column.top);
    group.bottom = std::max(group.bottom, column.bottom);
    group.has_data |= column.has_data;
    ++group.width;
  }
  std::vector<int> starts;
  for (std::size_t i = 1; i < groups.size(); ++i) {
    const Columns& left = groups[i - 1];
    const Columns& right = groups[i];
    const bool titled = left.cells_on_top == 1 && right.cells_on_top == 1 && left.bottom != right.bottom;
    if (left.width > 1 && left.has_data && right.has_data && right.labelled &&
        (titled || text(*left.corner) == text(*right.corner) || std::abs(left.top - right.top) > 1))
      starts.push_back(right.corner->column);
  }
  return starts;
}

void Sheet::write_side_by_side(Rows rows, int page, Writer& writer) const {
  const std::vector<int> starts = find_neighbours(rows);
  if (starts.empty()) return write_table(rows, page, writer);
  std::vector<std::vector<Row>> tables(starts.size() + 1);
  for (Row row : rows) {
    while (!row.empty()) {
      const auto next = std::ranges::upper_bound(starts, row[0].column);
      const auto end =
          next == starts.end() ? row.end() : std::ranges::lower_bound(row, *next, {}, &Cell::column);
      tables[next - starts.begin()].emplace_back(row.begin(), end);
      row = {end, row.end()};
    }
  }
  for (const std::vector<Row>& table : tables) write_rows(table, page, writer, false);
}

void Sheet::write_lines(Rows rows, int page, Writer& writer) const {
  for (const Row row : rows) {
    writer.paragraph();
    writer.locate(row[0].row, page);
    for (const Cell& cell : row) writer.text(fmt::format("{} ", text(cell)));
  }
}

// Returns whether the table has one.
bool Sheet::write_two_row_header(Rows rows, const std::map<int, std::size_t>& places, int page,
                                 Writer& writer) const {
  if (rows.size() < 3) return false;
  std::vector<bool> spanned(places.size());
  for (const Merge& merge : std::ranges::equal_range(merges_, rows[0][0].row, {},
                                                     [](const Merge& one) { return one.first.row; })) {
    auto place = places.upper_bound(merge.first.column);
    for (; place != places.end() && place->first <= merge.last_column && !spanned[place->second]; ++place)
      spanned[place->second] = true;
  }
  std::vector<std::string> top(places.size());
  std::vector<std::string> below(places.size());
  for (const Cell& cell : rows[0]) top[places.at(cell.column)] = text(cell);
  for (const Cell& cell : rows[1]) below[places.at(cell.column)] = text(cell);
  if (!join_header(top, spanned, below)) {
    if (!may_lie_above_header(top, top.size()) || !names_columns(below, top.size()) ||
        std::ranges::any_of(rows[1], &Cell::is_data))
      return false;
    if (!join_groups(top, below)) {
      write_lines(rows.first(1), page, writer);
      writer.locate(rows[1][0].row, page);
    }
  }
  writer.row(below);
  return true;
}

void Sheet::write_table(Rows rows, int page, Writer& writer) const {
  std::map<int, std::size_t> places;  // Columns that are empty throughout get none.
  std::size_t filled = 0;
  for (const Row row : rows) {
    for (const Cell& cell : row) places.try_emplace(cell.column);
    filled += row.size();
  }
  std::size_t width = 0;
  for (auto& place : places) place.second = width++;
  const bool scattered = rows.size() * width > kMaxPlacesPerCell * filled;

  writer.paragraph();
  if (rows.empty()) return;
  writer.locate(rows[0][0].row, page);
  if (!scattered && write_two_row_header(rows, places, page, writer)) rows = rows.subspan(2);
  std::vector<std::string> line(width);
  for (const Row row : rows) {
    writer.locate(row[0].row, page);
    if (scattered) {
      writer.line_break();
      for (const Cell& cell : row) {
        const auto head = std::ranges::lower_bound(rows[0], cell.column, {}, &Cell::column);
        const bool named = head != rows[0].end() && head->column == cell.column && head->row != cell.row;
        writer.text(fmt::format("{}: {}; ", named ? std::string(text(*head)) : column_letters(cell.column),
                                text(cell)));
      }
      continue;
    }
    for (const Cell& cell : row) line[places[cell.column]] = text(cell);
    writer.row(line);
    std::ranges::fill(line, std::string());
  }
}

std::string struck_cell(std::string_view text) {
  return is_blank(text) || text.find(kStrike) != std::string_view::npos ? std::string(text)
                                                                        : struck_out(trim(text));
}

std::string uncalculated_formula(std::string_view formula) {
  return formula.empty() ? "[not calculated]" : fmt::format("[not calculated: ={}]", formula);
}

void warn_of_uncalculated(const File& file, std::int64_t count) {
  if (count == 0) return;
  file.warn(fmt::format(
      "has {} formula{} with no saved value. Open it in a spreadsheet program, and save it again.", count,
      count > 1 ? "s" : ""));
}

}  // namespace longreach::documents
