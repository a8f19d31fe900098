#pragma once

#include <optional>

#include "documents/file.h"
#include "documents/pdf/lines.h"

namespace longreach::documents::pdf {

// Moves the words within each grid of rules to one of the page's tables, and leaves a word that stands for
// it. The rules are then joined and sorted.
void take_ruled_tables(const File& file, Page& page);

struct AlignedTable {
  std::optional<Table> table;
  std::size_t lines = 0;  // That it takes. If there is none, so many lines start none either.
};

// The table that starts at the first line, known by the gaps between its columns.
AlignedTable find_aligned_table(std::span<const Line> lines, std::span<const Rule> horizontal);

// The lines of a table whose columns are known, and whose rows may not be.
std::vector<std::string> rows_of(std::span<const Line> lines, std::span<const float> borders);

// Makes one header of two rows, where a label of the first stands over several of the second. In a ruled
// table each label is in the first of its columns. In another the groups must be of one size.
void join_header(Table& table, bool ruled);

// Cells with a tab between them.
std::string join_cells(std::span<const std::string> cells);

}  // namespace longreach::documents::pdf
