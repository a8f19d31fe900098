#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace longreach {

// Bytes of a text, from `begin` up to `end`.
struct Extent {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
  bool operator==(const Extent&) const = default;
};

bool is_blank(std::string_view text);

// Without white space at either end.
Extent trim(std::string_view text, Extent extent);
inline std::string_view trimmed(std::string_view text) { return trim(text, {0, std::ssize(text)}).of(text); }

// Moves each end outward until it splits no UTF-8 character, and trims.
Extent widen_to_characters(std::string_view text, Extent extent);

// Moves each end outward to the end of a sentence or paragraph, and trims. Where none is near, as in code or
// a log, it settles for the end of a line, then of a word, then of a character.
Extent widen_to_sentences(std::string_view text, Extent extent);

// Those that are not blank, trimmed.
std::vector<Extent> lines_of(std::string_view text, Extent extent);
void for_each_line(std::string_view text, Extent extent, const std::function<void(Extent)>& visit);

// The sentences and paragraphs of an extent, trimmed. Code or a log may be a single one.
std::vector<Extent> split_sentences(std::string_view text, Extent extent);
void for_each_sentence(std::string_view text, Extent extent, const std::function<void(Extent)>& visit);

}  // namespace longreach
