#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/search/prompt_map.h"

namespace longreach {

// The tokens around which the words of `question` gather, best first and about a sentence apart or more.
std::vector<std::int64_t> match_words(const PromptMap& prompt, std::string_view question);

}  // namespace longreach
