#include "documents/pdf/margins.h"

#include <cmath>

#include "documents/pdf/lines.h"
#include "documents/unicode.h"

namespace longreach::documents::pdf {
namespace {

// Of the page's height. LaTeX sets its page numbers far in.
constexpr float kMarginShare = 0.13F;
constexpr float kFolioShare = 0.2F;

// Of a few digits or a small Roman numeral. Otherwise it is -1.
std::int64_t numeral(std::string_view word) {
  if (word.empty() || word.size() > 7) return -1;
  if (std::ranges::all_of(word, is_digit)) return std::stoll(std::string(word));
  if (word.find_first_not_of("ivx") != std::string_view::npos) return -1;
  const auto value = [](char c) { return c == 'i' ? 1 : c == 'v' ? 5 : 10; };
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < word.size(); ++i)
    sum += i + 1 < word.size() && value(word[i]) < value(word[i + 1]) ? -value(word[i]) : value(word[i]);
  return sum;
}

// How many lines from one edge stand apart from the rest. A table's first or last row does not.
std::size_t count_apart(std::span<const Line* const> lines) {
  const auto gap = [&](std::size_t i) {
    const auto [upper, lower] = std::minmax(lines[i - 1], lines[i]);
    return lower->words[0].top() - upper->baseline;
  };
  for (std::size_t count = 1; count <= 3 && count < lines.size(); ++count) {
    const Line& line = *lines[count - 1];
    const std::size_t phrases = phrases_of(line).size();
    if (line.words[0].table >= 0 || phrases > 3) return 0;
    const bool row = phrases > 1 && phrases_of(*lines[count]).size() > 1 && gap(count) < 3 * line.size &&
                     count + 1 < lines.size() && gap(count) < 1.5F * gap(count + 1);
    if (gap(count) > 1.1F * line.size && !row) return count;
  }
  return 0;
}

}  // namespace

bool Margins::Candidate::matches(const Candidate& other) const {
  const std::int64_t step = other.page - page;
  if (step == 0 || std::abs(step) > kLookAhead || std::abs(from_edge - other.from_edge) > 8) return false;
  if (folio >= 0 && other.folio >= 0 && other.folio - folio == step) return true;
  if (pattern != other.pattern || numbers.size() != other.numbers.size()) return false;
  // Of its numbers only the page's may change. An invoice's number or its total is no running head.
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const bool counts_pages = other.numbers[i] - numbers[i] == step && std::abs(numbers[i] - page) < 60;
    if (numbers[i] != other.numbers[i] && !counts_pages) return false;
  }
  return true;
}

void Margins::see(const Page& page) {
  std::vector<Word> words = page.words;
  std::erase_if(words, [](const Word& word) { return word.sideways; });
  const float body = usual_size(words);
  const std::vector<Line> lines = group_lines(std::move(words));
  std::vector<const Line*> order;
  order.reserve(lines.size());
  for (const Line& line : lines) order.push_back(&line);
  for (const bool at_top : {true, false}) {
    for (const Line* line : std::span(order).first(count_apart(order))) {
      Candidate found{.page = page.number,
                      .top = std::ranges::min(line->words, {}, &Word::baseline).baseline,
                      .bottom = std::ranges::max(line->words, {}, &Word::baseline).baseline,
                      .from_edge = at_top ? line->baseline : line->baseline - page.height};
      for (const char c : lower_ascii(text_of(line->words))) {
        if (!is_digit(c)) {
          if (c != ' ') found.pattern += c;
          continue;
        }
        if (!found.pattern.ends_with('#') || found.numbers.empty()) {
          found.pattern += '#';
          found.numbers.push_back(0);
        }
        found.numbers.back() = found.numbers.back() % 1'000'000'000'000 * 10 + (c - '0');
      }
      const std::vector<Words> phrases = phrases_of(*line);
      for (const Words end : {phrases.front(), phrases.back()}) {
        const bool alone = end.size() == 1 || (end.size() == 3 && end[1].text == "/");
        const std::int64_t number = alone ? numeral(end[0].text) : -1;
        if (number >= 0 && (phrases.size() == 1 || std::abs(number - page.number) < 60)) found.folio = number;
      }
      const bool bare = is_among(found.pattern, " # -#- –#– #/# page# page#of# 第#页 ");
      found.has_figures = !bare && std::ssize(found.numbers) > std::ranges::count(found.numbers, page.number);
      found.certain = bare && !found.numbers.empty() && found.numbers[0] == page.number;
      const bool title = line->size > 1.25F * body && line->size > 12.5F;
      if (!title &&
          std::abs(found.from_edge) < (bare || found.folio >= 0 ? kFolioShare : kMarginShare) * page.height)
        candidates_.push_back(std::move(found));
    }
    std::ranges::reverse(order);
  }
}

void Margins::strip(Page& page) {
  while (!candidates_.empty() && candidates_.front().page < page.number - kLookAhead) candidates_.pop_front();
  std::vector<const Candidate*> running;
  for (const Candidate& line : candidates_) {
    // An account's number or a statement's date may stand nowhere else.
    if (page.number == 1 && line.has_figures) continue;
    const auto recurs = [&](const Candidate& other) { return line.matches(other); };
    if (line.page == page.number && (line.certain || std::ranges::any_of(candidates_, recurs)))
      running.push_back(&line);
  }
  const auto is_running = [&](const Word& word) {
    return word.table < 0 && !word.sideways && std::ranges::any_of(running, [&](const Candidate* line) {
             return word.baseline >= line->top && word.baseline <= line->bottom;
           });
  };
  if (!std::ranges::all_of(page.words, is_running)) std::erase_if(page.words, is_running);
}

}  // namespace longreach::documents::pdf
