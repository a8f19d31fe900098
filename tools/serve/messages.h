#pragma once

#include <vector>

#include "engine/service.h"
#include "tools/serve/json_body.h"

namespace longreach::tools {

// OpenAI's messages as a template takes them. Their texts are moved out. Sets `calls_tools` if one does, and
// throws std::invalid_argument.
std::vector<Message> take_messages(JsonValue& messages, bool& calls_tools);

}  // namespace longreach::tools
