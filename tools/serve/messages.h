#pragma once

#include <vector>

#include "tools/serve/json_body.h"
#include "tools/serve/request.h"

namespace longreach::tools {

// OpenAI's messages as a template takes them. Their texts are moved out, and their images, files and any need
// for tools go into `request`. Throws std::invalid_argument.
std::vector<Message> take_messages(JsonValue& messages, const ToolForm& form, ApiRequest& request);

}  // namespace longreach::tools
