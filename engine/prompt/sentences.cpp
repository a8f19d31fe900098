#include "engine/prompt/sentences.h"

#include <algorithm>
#include <span>
#include <vector>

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
  // These need no space after them: those of Chinese and Japanese, Devanagari, Arabic, Urdu and Ethiopic.
  if (static_cast<unsigned char>(before.back()) >= 0x80) {
    const std::string_view unquoted = before.substr(0, at - (before.ends_with("”") ? 3 : 0));
    for (const std::string_view stop : {"。", "！", "？", "।", "؟", "۔", "።"}) {
      if (unquoted.ends_with(stop)) return !text.substr(at).starts_with("”");
    }
  }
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

// Prose is wrapped at 60 to 80 columns. A line is shorter by the word that did not fit, and longer in bytes
// by its quotes and dashes.
constexpr std::int64_t kShortestWrapped = 50;
constexpr std::int64_t kLongestWrapped = 100;
// Prose has next to none of these, and under one digit in twenty characters.
constexpr std::string_view kCodeMarks = "\t#<=>\\{|}";
constexpr std::int64_t kBytesPerDigit = 20;

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; (at = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

bool has_prose_characters(std::string_view paragraph) {
  return paragraph.find_first_of(kCodeMarks) == std::string_view::npos &&
         paragraph.find_first_of(".,!?") != std::string_view::npos &&
         std::ranges::count_if(paragraph, is_digit) * kBytesPerDigit < std::ssize(paragraph);
}

// The first line starts at `column`. In prose, some line stops in the middle of a sentence.
bool are_wrapped(std::span<const std::string_view> lines, std::int64_t column) {
  bool runs_on = false;
  for (std::size_t i = 0; i + 1 < lines.size(); ++i) {
    const std::int64_t width = std::ssize(lines[i]) + (i == 0 ? column : 0);
    const std::string_view line = trimmed(lines[i]);
    const std::string_view next = trimmed(lines[i + 1]);
    if (width < kShortestWrapped || width > kLongestWrapped || line.empty() || next.empty()) return false;
    if (line.find("   ") != std::string_view::npos || next.starts_with("- ") || next.starts_with("* "))
      return false;
    runs_on |= is_lower(line.back()) || (line.back() == ',' && is_lower(next.front()));
  }
  return runs_on;
}

std::string unwrap_paragraph(std::string_view paragraph, std::int64_t column) {
  const std::vector<std::string_view> lines = split(paragraph, "\n");
  if (!has_prose_characters(paragraph) || !are_wrapped(lines, column)) return std::string(paragraph);
  std::string joined;
  for (const std::string_view line : lines) joined.append(joined.empty() ? "" : " ").append(trimmed(line));
  return joined;
}

}  // namespace

bool is_blank(std::string_view text) { return std::ranges::all_of(text, is_space); }

bool is_table_row(std::string_view line) {
  return line.size() > 2 && line.starts_with('|') && line.ends_with('|');
}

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
    if (text[at - 1] == '|' && (at == 1 || text[at - 2] == '\n')) {
      const std::string_view rest = Extent{at - 1, extent.end}.of(text);
      if (const std::string_view line = rest.substr(0, rest.find('\n')); is_table_row(line)) {
        if (const Extent before = trim(text, {extent.begin, at - 1}); before.begin < before.end)
          visit(before);
        visit({at - 1, at - 1 + std::ssize(line)});
        extent.begin = at += std::ssize(line) - 1;
        continue;
      }
    }
    if (at < extent.end && !ends_sentence(text, at)) continue;
    const Extent sentence = trim(text, {extent.begin, at});
    if (sentence.begin < sentence.end) visit(sentence);
    extent.begin = at;
  }
}

void for_each_statement(std::string_view text, Extent extent, const std::function<void(Extent)>& visit) {
  constexpr std::int64_t kLongestSentenceBytes = 600;
  for_each_sentence(text, extent, [&](Extent sentence) {
    if (sentence.end - sentence.begin <= kLongestSentenceBytes) return visit(sentence);
    for_each_line(text, sentence, visit);
  });
}

std::string unwrap(std::string_view document, Extent passage) {
  const std::string_view before =
      Extent{std::max<std::int64_t>(passage.begin - kLongestWrapped, 0), passage.begin}.of(document);
  const std::size_t line_end = before.rfind('\n');
  const auto column = std::ssize(line_end == std::string_view::npos ? before : before.substr(line_end + 1));

  const std::vector<std::string_view> paragraphs = split(passage.of(document), "\n\n");
  std::string text = unwrap_paragraph(paragraphs.front(), column);
  for (const std::string_view paragraph : std::span(paragraphs).subspan(1))
    text.append("\n\n").append(unwrap_paragraph(paragraph, 0));
  return text;
}

std::size_t overlap_of(std::string_view text, std::string_view word) {
  std::size_t length = std::min(text.size(), word.size());
  while (!text.ends_with(word.substr(0, length))) --length;
  return length;
}

bool pass_until(std::string_view tag, bool last, std::string& held, std::string& passed) {
  const std::size_t at = held.find(tag);
  const bool found = at != std::string::npos;
  const std::string_view before(held.data(), found ? at : held.size() - overlap_of(held, tag));
  const std::size_t sure = last && !found ? held.size() : before.find_last_not_of(" \t\r\n") + 1;
  passed.append(held, 0, sure);
  held.erase(0, sure);
  return found;
}

bool only_adds_space(std::string_view held, std::string_view piece) {
  constexpr std::string_view kHeldSpace = " \t\r\n";
  return !held.empty() && kHeldSpace.find(held.back()) != std::string_view::npos &&
         piece.find_first_not_of(kHeldSpace) == std::string_view::npos;
}

}  // namespace longreach
