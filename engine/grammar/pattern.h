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

// The ranges that it is given may be in any order.
Characters without(const Characters& kept, Characters removed);

// Some repetitions of one character, of a sequence, or of one of some alternatives.
struct Pattern {
  enum class Kind : std::uint8_t { kCharacter, kSequence, kAlternatives };

  Kind kind = Kind::kSequence;
  Characters characters;
  std::vector<Pattern> parts;
  Count count{1, 1};
};

// A string must match all of the first, and none of the second.
struct Patterns {
  std::vector<Pattern> wanted;
  std::vector<Pattern> unwanted;
};

// Whether any text may stand at an end that has no anchor: never, if the other end has one, or always.
enum class Search : std::uint8_t { kNever, kBesideAnchor, kAlways };

// In ECMAScript's syntax. The expression itself comes first, and then the lookaheads at its start. Throws
// std::invalid_argument, with a clause on why, for one that is malformed or not supported.
Patterns parse_regex(std::string_view regex, Search search);

Pattern any_string();

// For one of JSON Schema's or Pydantic's formats.
std::optional<Pattern> pattern_of_format(std::string_view format);

// Of its strings, in characters.
Count length_of(const Pattern& pattern);
inline bool lies_within(Count inner, Count outer) {
  return outer.holds(inner.least) && outer.holds(inner.most);
}

// Narrows its longest repetition so that all its strings have such a length. False, if that is not enough.
bool fit_length(Pattern& pattern, Count length);

// How a string's characters are written: with JSON's escapes, as they are, or as they are but for a '<'.
enum class Spelling : std::uint8_t { kJson, kRaw, kXml };

// The ways to write one of them.
std::vector<Expression> spell_character(Ebnf& ebnf, const Characters& set, Spelling spelling);

// Without quotes. Nothing, if it needs a character that cannot be spelled.
std::optional<Expression> write_pattern(Ebnf& ebnf, const Pattern& pattern, Spelling spelling);

// A name that is none of `taken`. It has no escapes, and if it is `bare`, only letters, digits, '_' and '-'.
Expression write_other_name(Ebnf& ebnf, std::vector<std::string_view> taken, bool bare);

}  // namespace longreach::grammar
