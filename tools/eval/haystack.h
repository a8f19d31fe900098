#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "tools/eval/tasks.h"

namespace longreach::tools {

using CountTokens = std::function<std::int64_t(std::string_view)>;

// A text of at least `tokens` tokens, and about a hundredth more at the most, with the puzzle's needles
// between its sentences. It starts at a seeded place in `prose`, and goes round if it reaches the end. Throws
// std::invalid_argument if the puzzle alone is longer.
std::string make_haystack(const Puzzle& puzzle, std::string_view prose, std::int64_t tokens,
                          const CountTokens& count);

}  // namespace longreach::tools
