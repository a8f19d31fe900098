#pragma once

#include "documents/unicode.h"

namespace longreach::tools {

using documents::Character;
using documents::is_blank;
using documents::is_utf8;
using documents::lower_ascii;
using documents::printable;
using documents::printable_line;
using documents::take_character;
using documents::trim;
using documents::valid_prefix;

// The terminal columns that a printable line takes.
int columns(std::string_view line);
// A printable line, cut with "..." if it is wider than `width` columns.
std::string fit(std::string_view line, int width);

}  // namespace longreach::tools
