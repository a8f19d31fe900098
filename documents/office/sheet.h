#pragma once

#include <map>
#include <span>

#include "documents/writer.h"

namespace longreach::documents {

// The filled cells of one sheet, and how they fall into titles, tables and notes. Rows count from 1, and
// columns from 0. The file must outlive it. Throws ReadError.
class Sheet {
 public:
  // The size of the largest sheet that LibreOffice makes.
  static constexpr int kRows = 1 << 24;
  static constexpr int kColumns = 1 << 14;

  explicit Sheet(const File& file) : file_(file) {}

  // A date is a number too.
  void add(std::int64_t row, std::int64_t column, std::string_view text, bool is_number);
  // The text of a merged cell stands in each of its rows.
  void merge(std::int64_t row, std::int64_t column, std::int64_t last_row, std::int64_t last_column);

  // Writes the sheet as a page, unless it is empty, and clears it.
  void write(std::string_view name, int number, Writer& writer);

 private:
  struct Cell {
    std::int32_t row = 0;
    std::int16_t column = 0;
    bool is_data = false;  // A number, other than a year, which may head a column.
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
  };
  struct Merge {
    Cell first;
    std::int64_t last_row = 0;
    std::int64_t last_column = 0;
  };
  using Row = std::span<const Cell>;
  using Rows = std::span<const Row>;

  std::string_view text(const Cell& cell) const {
    return std::string_view(texts_).substr(cell.offset, cell.size);
  }
  void check_size(std::size_t rows = 0) const;
  void sort_cells();
  std::vector<Row> split_rows() const;
  void fill_merges();
  static std::size_t count_titles(Rows band);
  void write_rows(Rows rows, int page, Writer& writer, bool may_split = true) const;
  std::vector<int> find_neighbours(Rows rows) const;
  void write_side_by_side(Rows rows, int page, Writer& writer) const;
  void write_lines(Rows rows, int page, Writer& writer) const;
  bool write_two_row_header(Rows rows, const std::map<int, std::size_t>& places, int page,
                            Writer& writer) const;
  void write_table(Rows rows, int page, Writer& writer) const;

  const File& file_;
  std::vector<Cell> cells_;
  std::vector<Merge> merges_;
  std::string texts_;
};

// Of a cell whose font is struck out.
std::string struck_cell(std::string_view text);

// What stands for a formula that was saved without its result, and the warning of such cells.
std::string uncalculated_formula(std::string_view formula);
void warn_of_uncalculated(const File& file, std::int64_t count);

}  // namespace longreach::documents
