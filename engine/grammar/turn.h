#pragma once

#include <string>
#include <vector>

#include "engine/grammar.h"
#include "engine/prompt/answer_form.h"

// The grammar of a model's whole turn: its reasoning, and then its content or its calls.
namespace longreach::grammar {

// One grammar serves wherever a prompt leaves off. It starts with a byte that says where that is, and whether
// a space at the start of the answer will be dropped.
inline char start_byte(Reasoning start, bool drops_space) {
  return static_cast<char>(1 + 2 * static_cast<int>(start) + (drops_space ? 1 : 0));
}

inline bool allows_any_text(const OutputFormat& format) {
  return !format.must_call && std::holds_alternative<std::monostate>(format.content);
}

struct WrittenTurn {
  std::string ebnf;
  std::vector<std::string> warnings;
};

// Throws as Grammar's constructor does.
WrittenTurn write_turn(const AnswerForm& form, const OutputFormat& format);

}  // namespace longreach::grammar
