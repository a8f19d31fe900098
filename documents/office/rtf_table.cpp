#include "documents/office/rtf_table.h"

#include <algorithm>
#include <utility>

#include "documents/office/unpacker.h"

namespace longreach::documents {

bool RtfTable::define(std::string_view word, int value) {
  if (word == "trowd") {
    place_cells(row_);
    defined_at_ = row_.size();
    shapes_.clear();
    left_ = 0;
  } else if (word == "trleft") {
    left_ = value;
  } else if (word == "clvmrg") {
    next_.from_above = true;
  } else if (word == "cellx") {
    next_.right = value;
    shapes_.push_back(std::exchange(next_, {}));
    check_memory(*file_, shapes_.size() * sizeof(Shape));
  } else {
    return false;
  }
  return true;
}

void RtfTable::add_cell(std::string text) {
  check_memory(*file_, bytes_ += sizeof(Cell) + text.size());
  row_.push_back({std::move(text)});
}

void RtfTable::place_cells(std::span<Cell> cells) const {
  for (std::size_t i = 0; i < std::min(cells.size(), shapes_.size()); ++i) {
    cells[i].left = i > 0 ? shapes_[i - 1].right : left_;
    cells[i].from_above = shapes_[i].from_above;
  }
}

void RtfTable::end_row() {
  // LibreOffice can leave out the \row after a nested table, and a whole row then follows its own definition.
  const std::size_t before = std::exchange(defined_at_, 0);
  if (before > 0 && !shapes_.empty() && row_.size() == before + shapes_.size()) {
    rows_.emplace_back(row_.begin(), row_.begin() + before);
    row_.erase(row_.begin(), row_.begin() + before);
  }
  place_cells(row_);
  if (!row_.empty()) rows_.push_back(std::exchange(row_, {}));
}

// The row with the most cells gives the columns. In others, a cell goes to the one that starts nearest to it.
void RtfTable::finish(Blocks& out) {
  if (rows_.empty()) return;
  std::vector<std::int64_t> edges;
  for (const Cell& cell : *std::ranges::max_element(rows_, {}, &std::vector<Cell>::size))
    edges.push_back(cell.left);
  TableRows table(*file_);
  for (std::vector<Cell>& row : std::exchange(rows_, {})) {
    const auto column_of = [&](std::size_t cell, std::size_t column) {
      if (cell == row.size()) return edges.size();
      const auto distance = [&](std::size_t at) { return std::abs(edges[at] - row[cell].left); };
      while (column + row.size() - cell < edges.size() && distance(column + 1) < distance(column)) ++column;
      return column;
    };
    std::size_t column = column_of(0, 0);
    if (column > 0) table.add("", static_cast<int>(column));
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::size_t next = column_of(i + 1, column + 1);
      const auto span = static_cast<int>(next - std::exchange(column, next));
      if (row[i].from_above) {
        table.add_from_above(span);
      } else {
        table.add(std::move(row[i].text), span);
      }
    }
    table.end_row(out);
    file_->options.poll();
  }
  table.end_table(out);
  bytes_ = 0;
}

}  // namespace longreach::documents
