#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "documents/pdf/page.h"
#include "documents/strings.h"

namespace longreach::documents::pdf {

// Stands for a hyphen at a line's end, until the whole text can tell whether it belongs to the word.
inline constexpr char kBreakHyphen = '\1';

// Stands for the dots that lead to a line's last word.
inline constexpr std::string_view kLeader = "…";

using Words = std::span<const Word>;

struct Line {
  float left() const { return words.front().left; }
  float right() const { return words.back().right; }

  std::vector<Word> words;  // From the left. Never empty.
  float baseline = 0;
  float size = 0;
};

// From the top.
std::vector<Line> group_lines(std::vector<Word> words);

// The runs of words between gaps of so many ems.
std::vector<Words> phrases_of(const Line& line, float least_gap = 0.85F);

// Of words on one line, with superscripts marked.
std::string text_of(Words words);

// Adds the next line of a paragraph or a cell.
void join_line(std::string& text, std::string_view line);

// The size that most of the text has.
float usual_size(Words words);
bool is_bold(Words words);
bool is_monospace(Words words);

// Both give 0 for an empty text.
std::int32_t first_code(std::string_view text);
std::int32_t last_code(std::string_view text);

// Chinese and Japanese, which have no spaces.
bool is_unspaced(std::int32_t code);
bool is_right_to_left(std::int32_t code);
bool is_letter(std::int32_t code);
bool is_lower(std::int32_t code);
// Also an amount, a date or a time.
bool is_number(std::string_view text);
bool is_bullet(std::string_view word);
// Such as "7." or "(b)".
bool is_item_number(std::string_view word);

// 0 if there are none.
inline float quantile(std::vector<float> values, double share) {
  if (values.empty()) return 0;
  const auto nth =
      values.begin() + std::min<std::ptrdiff_t>(std::ssize(values) * share, std::ssize(values) - 1);
  std::ranges::nth_element(values, nth);
  return *nth;
}

}  // namespace longreach::documents::pdf
