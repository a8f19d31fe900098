#pragma once

#include <limits>
#include <string>
#include <string_view>

#include "engine/reader.h"

namespace longreach::tools {

// The passages behind an answer, as printable lines of at most `width` columns. Each gets its file and its
// lines or pages, then the stretch of it that shares the most words with the question and the answer. A strip
// above them shows the heat, from the text's start to its end. It shows the best `most`, and any others that
// are used or are images.
std::string describe_sources(std::string_view question, const Answer& answer, int width,
                             std::size_t most = std::numeric_limits<std::size_t>::max());

// How much of the text it went through, if it has a coverage.
std::string describe_coverage(const Answer& answer);

// The width for that on standard output.
int source_width();

}  // namespace longreach::tools
