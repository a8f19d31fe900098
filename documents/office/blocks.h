#pragma once

#include <array>

#include "documents/writer.h"

// What the readers of word processors' files and slides share. They gather blocks before they write them,
// since a paragraph may turn out to lie in a cell or a note.
namespace longreach::documents {

enum class Script : std::uint8_t { kNormal, kSuper, kSub, kStruck };

inline Script script_for(bool raised, bool lowered, bool struck) {
  return raised ? Script::kSuper : lowered ? Script::kSub : struck ? Script::kStruck : Script::kNormal;
}

// Joins runs of text, so that 10 and a raised 6 give "10^6".
class Runs {
 public:
  void add(std::string_view text, Script script = Script::kNormal);
  std::size_t size() const { return text_.size() + shifted_.size(); }
  std::string take();

 private:
  void end_script();

  std::string text_;
  std::string shifted_;  // Text in `script_` that is not yet in `text_`.
  Script script_ = Script::kNormal;
};

struct Block {
  std::string text;    // "\n" is a line break.
  int heading = 0;     // Its level, from 1.
  std::string marker;  // Of a list item or a numbered heading.
  int depth = 0;
  std::vector<std::string> cells;  // Of a table's row. Any other block ends a table.
};

class Blocks {
 public:
  // The file must outlive it.
  explicit Blocks(const File& file) : file_(&file) {}

  // Throws ReadError if they take too much memory.
  void add(Block block);
  // Each leaves it empty.
  void move_to(Blocks& other);
  void write(Writer& writer);
  // As one line, for a cell or a note.
  std::string flatten();

 private:
  const File* file_;
  std::vector<Block> blocks_;
  std::int64_t bytes_ = 0;
};

// Puts the cells of one table in their columns. A merged cell's text stands in its first column, in each of
// its rows.
class TableRows {
 public:
  explicit TableRows(const File& file) : file_(&file) {}

  void add(std::string text, int columns = 1, int rows = 1);
  // A cell that is merged with the one above it.
  void add_from_above(int columns = 1);
  // A place that an earlier cell's `columns` or `rows` would cover, where that cell was added as one column.
  void add_covered();
  // A first row of one wide cell is the table's title, and so a paragraph.
  void end_row(Blocks& out);
  void end_table(Blocks& out);

 private:
  const File* file_;
  std::vector<std::string> cells_;
  std::vector<std::string> above_;
  std::vector<int> rows_left_;  // By column.
  std::int64_t bytes_ = 0;
  int added_ = 0;
  std::vector<bool> spanned_;  // By column, whether the header's cell to the left covers it.
  bool has_header_ = false;
  bool holds_header_ = false;  // It is in `above_`, and may have a second row.
};

// Makes one header of two rows, such as "2024" over "Q1" and "Q2", where the second has text only below wide
// cells. `spanned` marks the columns that a cell of `top` covers from the left. Returns whether it changed
// `below`.
bool join_header(std::span<const std::string> top, const std::vector<bool>& spanned,
                 std::vector<std::string>& below);

// The numbers that one list has reached.
class ListCounter {
 public:
  static constexpr int kLevels = 10;

  // Counts an item, and restarts the levels below it.
  int next(int level, int start);
  void restart(int level, int start);
  int current(int level, int start) const { return numbers_.at(level).value_or(start); }

 private:
  std::array<std::optional<int>, kLevels> numbers_;
};

// `style` is how the numbering begins: "a", "A", "i", "I", "01", "一", "壹", "甲" or "①". Any other gives
// digits.
std::string numeral(int number, std::string_view style);

// `kind` is "slide" or "sheet". It says nothing of none.
void warn_of_hidden(const File& file, int count, std::string_view kind);

// Of another program's objects within the file, such as a workbook.
void warn_of_objects(const File& file);

// What a character shows in the fonts Symbol and Wingdings, which have their own sets. Nothing, for other
// fonts.
std::optional<std::string> symbol_text(std::string_view font, int code);

}  // namespace longreach::documents
