#pragma once

#include <optional>
#include <stdexcept>

#include "engine/grammar/ebnf.h"
#include "engine/grammar/pattern.h"

// The strings that several patterns and a length allow together.
namespace longreach::grammar {

struct TooManyStates : std::invalid_argument {
  TooManyStates() : std::invalid_argument("it is too complex") {}
};

// As write_pattern(), through a deterministic automaton if need be. Where that would be too large, it leaves
// out strings as fit_length() does, or else throws TooManyStates.
std::optional<Expression> write_matches(Ebnf& ebnf, Patterns patterns, Count length, Spelling spelling);

}  // namespace longreach::grammar
