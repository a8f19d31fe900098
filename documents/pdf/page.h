#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What a page holds, whether it is drawn or scanned. Lengths are in points, from the top left of the upright
// text.
namespace longreach::documents::pdf {

struct Word {
  float top() const { return baseline - (table < 0 ? 0.75F : 1) * size; }
  float middle() const { return baseline - 0.3F * size; }

  std::string text;
  float left = 0;
  float right = 0;
  float baseline = 0;
  float size = 0;          // Of its font: one em.
  std::int32_t order = 0;  // In which it was drawn. A form field's value has -1.
  std::int32_t table =
      -1;  // If set, it only stands for this one of the page's tables, and its size is the height.
  bool bold = false;
  bool monospace = false;
  bool recognised = false;  // In a scan, so that its box and its order are rough.
  bool spaced = false;      // A space was drawn before it.
  bool attached = false;    // It touches the word that was drawn before it.
  bool sideways = false;    // A whole phrase that runs in another direction, given as a point.
};

// A horizontal line at a height, or a vertical one at a distance from the left.
struct Rule {
  float at = 0;
  float from = 0;
  float to = 0;
};

struct Table {
  std::vector<std::string> rows;  // With a tab between cells.
  std::vector<float> lefts;       // Of its columns.
  float size = 0;                 // Of its font.
  bool bold_header = false;
};

struct Page {
  std::int64_t number = 0;
  float width = 0;
  float height = 0;
  std::vector<Word> words;
  std::vector<Rule> horizontal;
  std::vector<Rule> vertical;
  std::vector<Table> tables;
};

// Rows of pixels from the top, without padding.
struct Bitmap {
  std::uint8_t& at(int x, int y) { return pixels[static_cast<std::size_t>(y) * width + x]; }
  std::uint8_t at(int x, int y) const { return pixels[static_cast<std::size_t>(y) * width + x]; }

  int width = 0;
  int height = 0;
  float pixels_per_point = 1;
  std::vector<std::uint8_t> pixels;
};

}  // namespace longreach::documents::pdf
