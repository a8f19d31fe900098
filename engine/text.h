#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// UTF-8 text, as the engine cuts and matches it.
namespace longreach {

// Bytes of a text, from `begin` up to `end`.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
  bool operator==(const Extent&) const = default;
};

// Without white space at either end.
Extent trim(std::string_view text, Extent extent);
inline std::string_view trimmed(std::string_view text) { return trim(text, {0, std::ssize(text)}).of(text); }

// Moves each end outward until it splits no UTF-8 character, and trims.
Extent widen_to_characters(std::string_view text, Extent extent);

// Moves each end outward to the end of a sentence or paragraph, and trims. Where none is near, as in code or
// a log, it settles for the end of a line, then of a word, then of a character.
Extent widen_to_sentences(std::string_view text, Extent extent);

// A passage of `document`, with each paragraph of hard-wrapped prose on one line. Code, tables, logs and
// verse keep their lines.
std::string unwrap(std::string_view document, Extent passage);

// The term of each word, in order: in lower case, and without an English ending. In scripts that put no
// spaces between words, each character is a word.
std::vector<std::string> terms_in(std::string_view text);

// A question as it follows reread passages, after an instruction to answer from them.
std::string mark_question(std::string_view question);

// For a text that comes in pieces, of which `held` has yet to be passed on. Moves to `passed` what is now
// sure to come before `tag`, less the white space just before it, and returns whether `held` has the tag.
// After the `last` piece, nothing is held back for a tag that has not come.
bool pass_until(std::string_view tag, bool last, std::string& held, std::string& passed);

// Whether a piece only lengthens the white space that `held` ends with. Then pass_until() has nothing new to
// pass, and calling it for each such piece would take quadratic time.
bool only_adds_space(std::string_view held, std::string_view piece);

}  // namespace longreach
