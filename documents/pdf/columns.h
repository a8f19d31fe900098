#pragma once

#include "documents/file.h"
#include "documents/pdf/lines.h"

namespace longreach::documents::pdf {

// The lines of each column, and of what lies above and below columns, in reading order.
std::vector<std::vector<Line>> split_columns(const File& file, std::vector<Word> words);

}  // namespace longreach::documents::pdf
