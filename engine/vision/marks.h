#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/search/sentences.h"

// In the text of a prompt, a picture is a mark, which passes through templates as any text does. A mark
// starts with a secret of this process, and none ever leaves it, so no user's text can hold one.
namespace longreach {

struct Mark {
  Extent extent;
  std::int64_t first_row = 0;  // Of the picture, in its gallery.
  std::int64_t rows = 0;
};

std::string write_mark(std::int64_t first_row, std::int64_t rows);

std::vector<Mark> find_marks(std::string_view text);

// Whether the text is a mark, or starts with one.
bool is_picture(std::string_view text);

// The rows of all its pictures.
std::int64_t picture_rows(std::string_view text);

// With an object replacement character for each.
std::string without_marks(std::string_view text);

}  // namespace longreach
