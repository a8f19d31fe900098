#pragma once

#include <string>
#include <string_view>

#include "engine/reader.h"

namespace longreach::tools {

// The passages behind an answer, as printable lines of at most `width` columns. Each gets its file and its
// lines or pages, then the stretch of it that shares the most words with the question and the answer. A strip
// above them shows the heat, from the text's start to its end.
std::string describe_sources(std::string_view question, const Answer& answer, int width);

// The width for that on standard output.
int source_width();

}  // namespace longreach::tools
