#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/grammar/ebnf.h"

// The strings that a regular expression, a format or a length allows.
namespace longreach::grammar {

// Inclusive ranges of code points, in order and apart.
using Characters = std::vector<std::pair<char32_t, char32_t>>;

// Some repetitions of one character, of a sequence, or of one of some alternatives.
struct Pattern {
  enum class Kind : std::uint8_t { kCharacter, kSequence, kAlternatives };

  Kind kind = Kind::kSequence;
  Characters characters;
  std::vector<Pattern> parts;
  Count count{1, 1};
};

// In ECMAScript's syntax. It matches a whole string, unless it `searches` and is anchored at just one end.
// Throws std::invalid_argument, with a clause on why, for one that is malformed or not regular.
Pattern parse_pattern(std::string_view regex, bool searches);

Pattern any_string();

// For one of JSON Schema's or Pydantic's formats.
std::optional<Pattern> pattern_of_format(std::string_view format);

// Narrows its longest repetition so that all its strings have such a length. False, if that is not enough.
bool fit_length(Pattern& pattern, Count length);

// How a string's characters are written: with JSON's escapes, as they are, or as they are but for a '<'.
enum class Spelling : std::uint8_t { kJson, kRaw, kXml };

// Without quotes. Nothing, if it needs a character that cannot be spelled.
std::optional<Expression> write_pattern(Ebnf& ebnf, const Pattern& pattern, Spelling spelling);

// A name that is none of `taken`. It has no escapes, and if it is `bare`, only letters, digits, '_' and '-'.
Expression write_other_name(Ebnf& ebnf, std::vector<std::string_view> taken, bool bare);

}  // namespace longreach::grammar
