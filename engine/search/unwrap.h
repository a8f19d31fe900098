#pragma once

#include <string>
#include <string_view>

#include "engine/search/sentences.h"

namespace longreach {

// A passage of `document`, with each paragraph of hard-wrapped prose on one line. Code, tables, logs and
// verse keep their lines.
std::string unwrap(std::string_view document, Extent passage);

}  // namespace longreach
