#include "engine/search/unwrap.h"

#include <algorithm>
#include <span>
#include <vector>

namespace longreach {
namespace {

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

}  // namespace longreach
