#pragma once

#include <string>
#include <string_view>

#include "engine/reader.h"

namespace longreach::tools {

// The passages behind an answer, as printable lines of at most `width` columns. Each gets its file and lines,
// then the stretch of it that shares the most words with the question and the answer.
std::string describe_sources(std::string_view question, const Answer& answer, int width);

}  // namespace longreach::tools
