#pragma once

#include "documents/web/css.h"

namespace longreach::documents {

// The cells of a table element that are shown, each in its place. Columns in which no cell starts are left
// out.
struct HtmlTable {
  struct Cell {
    const HtmlNode* node;
    std::int64_t column = 0;
    std::int64_t columns = 1;
    std::int64_t rows = 1;
  };
  struct Row {
    const HtmlNode* node;
    std::vector<Cell> cells;
    bool in_head = false;
  };

  std::vector<const HtmlNode*> captions;
  std::vector<Row> rows;
  std::int64_t width = 0;
};

// Lays out the tables of one page. Its methods throw ReadError when spans expand past the limit.
class TableLayout {
 public:
  using CellText = std::function<std::string(const HtmlNode&)>;
  // A row of one cell is a title above the header.
  using RowSink = std::function<void(const HtmlNode& row, std::span<const std::string> cells)>;

  struct Content {
    std::int64_t bytes = 0;
    bool structured = false;  // It has a table, a heading or preformatted text, or is very long.
  };

  TableLayout(const File& file, const StyleSheet& styles, std::int64_t markup_bytes);

  HtmlTable place_cells(const HtmlNode& table);
  Content measure(const HtmlNode& node);
  // Whether it only arranges the page, and holds no data.
  bool is_layout(const HtmlNode& node, const HtmlTable& table);
  // Titles, then the header's rows joined into one, then the others. A merged cell's text is repeated.
  void emit_rows(const HtmlTable& table, const CellText& text_of, const RowSink& sink);

 private:
  void place_group(const HtmlNode& group, HtmlTable& table);
  void spend(std::int64_t slots);

  const File& file_;
  const StyleSheet& styles_;
  std::int64_t slots_left_;
  std::unordered_map<const HtmlNode*, Content> measured_;  // Tables, which may be nested.
};

}  // namespace longreach::documents
