#pragma once

#include "documents/web/tree.h"

namespace longreach::documents {

// What an input, select, textarea, progress or meter element shows: "[value]", "[x]", "[ ]", or "___" if it
// is empty.
std::string control_text(const HtmlNode& element);

}  // namespace longreach::documents
