#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "engine/model.h"
#include "tools/eval/tasks.h"

namespace longreach::tools {

using CountTokens = std::function<std::int64_t(std::string_view)>;

// The model must outlive the result.
inline CountTokens counter_of(const Model& model) {
  return [&model](std::string_view text) { return std::ssize(model.tokenize(text)); };
}

// Throws std::invalid_argument, which names `option`, if the puzzle alone has more than `tokens` tokens.
void require_room(const Puzzle& puzzle, std::int64_t tokens, const CountTokens& count,
                  std::string_view option);

// A text of at least `tokens` tokens, and about a hundredth more at the most, with the puzzle's needles
// between its sentences. It starts at a seeded place in `prose`, and goes round if it reaches the end. A
// puzzle that is longer by itself gets no prose.
std::string make_haystack(const Puzzle& puzzle, std::string_view prose, std::int64_t tokens,
                          const CountTokens& count);

}  // namespace longreach::tools
