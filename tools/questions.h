#pragma once

#include <string>
#include <vector>

#include "engine/reader.h"

namespace longreach::tools {

// One question a line, or JSONL with a "question" in each object if any line starts with "{". Blank
// lines are skipped. Throws std::runtime_error, with the line, for JSON in any other form.
std::vector<std::string> parse_questions(const Document& file);

}  // namespace longreach::tools
