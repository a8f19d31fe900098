#pragma once

#include <string>

#include "tools/chat/following.h"

namespace longreach::tools {

// What /stats prints: the conversation's size, and each tier's fill and hit rate.
std::string describe_stats(const Conversation& conversation, const Following& following, bool json);

}  // namespace longreach::tools
