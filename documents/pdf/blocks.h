#pragma once

#include "documents/file.h"
#include "documents/pdf/page.h"

namespace longreach::documents::pdf {

struct Block {
  enum Kind : std::uint8_t { kParagraph, kItem, kCode, kTable };

  Kind kind = kParagraph;
  std::string text;
  std::string marker;  // Of an item.
  int depth = 0;       // The same.
  int lines = 1;
  float size = 0;
  bool bold = false;
  Table table;
};

// In reading order. The page's ruled tables must have been taken.
std::vector<Block> lay_out(const File& file, Page page);

}  // namespace longreach::documents::pdf
