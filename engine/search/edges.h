#pragma once

#include <optional>
#include <string_view>

#include "engine/search/prompt_map.h"

namespace longreach {

// The line that a question such as "What is the last line of the log?" asks for, which no search by words
// would find. It goes by English words, and gives nothing if the question has any that say more.
std::optional<Extent> find_edge(const PromptMap& prompt, std::string_view question);

}  // namespace longreach
