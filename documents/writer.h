#pragma once

#include <span>

#include "documents/file.h"

namespace longreach::documents {

// Lays out the one form that every reader gives. Its input is UTF-8. A block that gets no text leaves no
// trace. It polls, and throws TooMuchText as soon as the limit is passed. The file must outlive it.
class Writer {
 public:
  explicit Writer(const File& file) : file_(file) {}

  // The next text is on this line of the file, or of this page, sheet or slide. Later lines count on from
  // there. Without any call, a source's lines are those of the text.
  void locate(std::int64_t line, std::optional<std::int64_t> page = std::nullopt);

  // Each starts a block, and ends any table.
  void paragraph();
  void heading(int level);
  // `marker` is "-", or a number such as "7." The outermost depth is 0.
  void item(int depth, std::string_view marker = "-");
  void line_break();

  // Each run of ASCII white space becomes one space, and none starts or ends a line.
  void text(std::string_view words);
  // With its spaces and its lines.
  void verbatim(std::string_view lines);

  // The first row of a table is its header, and shorter rows are filled to its width. A row of blank cells is
  // left out.
  void row(std::span<const std::string> cells);
  void end_table() { paragraph(); }

  bool empty() const { return document_.text.empty(); }
  // It counts toward the limit. The writer is then spent.
  Document finish();

 private:
  enum Gap : std::uint8_t { kNone, kSpace, kLine, kParagraph };

  void start_block(Gap gap);
  void append(std::string_view piece);
  std::int64_t size() const;

  const File& file_;
  Document document_;
  Gap gap_ = kNone;     // What is owed before the next text.
  std::string marker_;  // The same, after the gap.
  bool in_list_ = false;
  std::size_t columns_ = 0;  // Of the table that is being written.
  std::optional<Landmark> wanted_;
  Landmark reached_;  // What the landmarks so far make of the text's end.
  std::uint32_t appends_ = 0;
};

}  // namespace longreach::documents
