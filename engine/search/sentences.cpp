#include "engine/search/sentences.h"

#include <algorithm>

#include "models/utf8.h"

namespace longreach {
namespace {

constexpr std::string_view kSpace = " \t\n\r\f\v";
// How far an end may move: about 40 tokens.
constexpr std::int64_t kMaxWidening = 160;

bool is_space(char c) { return kSpace.find(c) != std::string_view::npos; }

// Each of these is asked of the place between text[at - 1] and text[at].

bool ends_character(std::string_view text, std::int64_t at) {
  return !models::utf8::is_continuation(text[at]);
}
bool ends_word(std::string_view text, std::int64_t at) { return is_space(text[at]); }
bool ends_line(std::string_view text, std::int64_t at) { return text[at] == '\n'; }

bool ends_sentence(std::string_view text, std::int64_t at) {
  std::string_view before = text.substr(0, at);
  if (before.ends_with("。") || before.ends_with("！") || before.ends_with("？")) return true;
  if (!ends_word(text, at)) return false;
  if (text.substr(at).starts_with("\n\n")) return true;
  for (const std::string_view title : {"Dr.", "Mr.", "Mrs.", "Ms.", "St."}) {
    if (before.ends_with(title)) return false;
  }
  for (const std::string_view closer : {")", "\"", "'", "”", "’"}) {
    if (before.ends_with(closer)) before.remove_suffix(closer.size());
  }
  return before.ends_with('.') || before.ends_with('!') || before.ends_with('?');
}

using Boundary = bool (*)(std::string_view text, std::int64_t at);

// The nearest boundary from `at` in `direction`, of the first kind that has one near.
std::int64_t seek(std::string_view text, std::int64_t at, int direction,
                  std::initializer_list<Boundary> kinds) {
  for (const Boundary is_boundary : kinds) {
    for (std::int64_t to = at; std::abs(to - at) <= kMaxWidening; to += direction) {
      if (to == 0 || to == std::ssize(text) || is_boundary(text, to)) return to;
    }
  }
  return at;
}

Extent widen(std::string_view text, Extent extent, std::initializer_list<Boundary> kinds) {
  extent = trim(text, extent);
  if (extent.begin == extent.end) return extent;
  return trim(text, {seek(text, extent.begin, -1, kinds), seek(text, extent.end, 1, kinds)});
}

}  // namespace

bool is_blank(std::string_view text) { return std::ranges::all_of(text, is_space); }

Extent trim(std::string_view text, Extent extent) {
  while (extent.begin < extent.end && is_space(text[extent.begin])) ++extent.begin;
  while (extent.begin < extent.end && is_space(text[extent.end - 1])) --extent.end;
  return extent;
}

Extent widen_to_characters(std::string_view text, Extent extent) {
  return widen(text, extent, {ends_character});
}

Extent widen_to_sentences(std::string_view text, Extent extent) {
  return widen(text, extent, {ends_sentence, ends_line, ends_word, ends_character});
}

std::vector<Extent> lines_of(std::string_view text, Extent extent) {
  std::vector<Extent> lines;
  for_each_line(text, extent, [&](Extent line) { lines.push_back(line); });
  return lines;
}

void for_each_line(std::string_view text, Extent extent, const std::function<void(Extent)>& visit) {
  while (extent.begin < extent.end) {
    const std::size_t length = std::min(extent.of(text).find('\n'), extent.of(text).size());
    const Extent line = trim(text, {extent.begin, extent.begin + static_cast<std::int64_t>(length)});
    if (line.begin < line.end) visit(line);
    extent.begin += static_cast<std::int64_t>(length) + 1;
  }
}

std::vector<Extent> split_sentences(std::string_view text, Extent extent) {
  std::vector<Extent> sentences;
  for_each_sentence(text, extent, [&](Extent sentence) { sentences.push_back(sentence); });
  return sentences;
}

void for_each_sentence(std::string_view text, Extent extent, const std::function<void(Extent)>& visit) {
  for (std::int64_t at = extent.begin + 1; at <= extent.end; ++at) {
    if (at < extent.end && !ends_sentence(text, at)) continue;
    const Extent sentence = trim(text, {extent.begin, at});
    if (sentence.begin < sentence.end) visit(sentence);
    extent.begin = at;
  }
}

}  // namespace longreach
