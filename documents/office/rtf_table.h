#pragma once

#include "documents/office/blocks.h"

namespace longreach::documents {

// Gathers the rows of a table in RTF, which has no columns, but only each cell's right edge.
class RtfTable {
 public:
  // The file must outlive it.
  explicit RtfTable(const File& file) : file_(&file) {}

  // Follows a control word that defines a row. Returns whether it is one.
  bool define(std::string_view word, int value);

  void add_cell(std::string text);
  void end_row();
  // Adds the rows that have ended, if there are any.
  void finish(Blocks& out);

 private:
  struct Shape {
    int right = 0;
    bool from_above = false;
  };
  struct Cell {
    std::string text;
    int left = 0;
    bool from_above = false;
  };

  void place_cells(std::span<Cell> cells) const;

  const File* file_;
  int left_ = 0;
  Shape next_;
  std::vector<Shape> shapes_;
  std::vector<Cell> row_;
  std::size_t defined_at_ = 0;  // The cells that `row_` had at the latest definition.
  std::vector<std::vector<Cell>> rows_;
  std::int64_t bytes_ = 0;
};

}  // namespace longreach::documents
