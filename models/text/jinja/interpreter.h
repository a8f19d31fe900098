#pragma once

#include <ctime>
#include <vector>

#include "models/text/jinja/syntax.h"
#include "models/text/jinja/value.h"
#include "models/text/segment.h"

namespace longreach::models::jinja {

// Runs a parsed template as transformers would, within a Budget. Neither argument is changed, so threads may
// share them; `variables` has strings for keys. Throws Refusal, or Error with the line.
std::vector<Segment> render(const Block& program, const Collection& variables,
                            std::time_t now = std::time(nullptr));

}  // namespace longreach::models::jinja
