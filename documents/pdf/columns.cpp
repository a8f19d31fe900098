#include "documents/pdf/columns.h"

#include <array>
#include <cmath>
#include <map>

namespace longreach::documents::pdf {
namespace {

constexpr int kDeepestCut = 8;
constexpr std::size_t kGuttersTried = 6;
// In ems.
constexpr float kNarrowestColumn = 9;
constexpr float kNarrowestGutter = 0.7F;

struct Cut {
  float x = 0;
  float top = 0;
  float bottom = 0;
};

float width_of(Words words) { return words.back().right - words[0].left; }

// The lines on one side of a gutter.
struct Side {
  Side(std::vector<Word> words, bool is_left) {
    std::vector<float> widths;
    float left = 1e9;
    float right = -1e9;
    for (const Line& line : group_lines(std::move(words))) {
      left = std::min(left, line.left());
      right = std::max(right, line.right());
      if (line.words[0].table >= 0) continue;
      const std::vector<Words> phrases = phrases_of(line);
      const Words nearest = is_left ? phrases.back() : phrases.front();
      widths.push_back(width_of(nearest));
      const std::int32_t start = first_code(nearest[0].text);
      const std::int32_t end = last_code(nearest.back().text);
      running += is_lower(start) || is_right_to_left(start) ||
                 (is_unspaced(end) && end != U'。' && widths.back() > 14 * line.size);
      baselines.push_back(line.baseline);
    }
    extent = right - left;
    width = quantile(widths, 0.85);
    full = std::ranges::count_if(widths, [&](float own) { return own > 0.8F * width; });
  }

  std::ptrdiff_t lines() const { return std::ssize(baselines); }
  bool is_prose(float em) const { return width > kNarrowestColumn * em && full >= 2 && 2 * full >= lines(); }

  std::vector<float> baselines;
  float extent = 0;
  float width = 0;             // Of a full line.
  std::ptrdiff_t full = 0;     // Lines.
  std::ptrdiff_t running = 0;  // Lines that seem to be in the middle of a sentence.
};

// Columns of text, and not of a table. Most programs draw a table by rows, and text by columns.
bool are_columns(std::span<const Word* const> words, float x, float em, bool below_columns) {
  const bool scanned = words[0]->recognised;
  std::array<std::vector<Word>, 2> halves;
  std::vector<std::pair<int, bool>> drawn;
  for (const Word* word : words) {
    halves[word->left > x].push_back(*word);
    if (word->order >= 0) drawn.emplace_back(word->order, word->left > x);
  }
  if (halves[0].empty() || halves[1].empty()) return false;
  std::ranges::sort(drawn);
  std::ptrdiff_t switches = 0;
  for (std::size_t i = 1; i < drawn.size(); ++i) switches += drawn[i].second != drawn[i - 1].second;
  const Side left(std::move(halves[0]), true);
  const Side right(std::move(halves[1]), false);
  const auto level = std::ranges::count_if(right.baselines, [&](float y) {
    const auto near = std::ranges::lower_bound(left.baselines, y - em / 5);
    return near != left.baselines.end() && *near < y + em / 5;
  });
  const auto similar = [](float a, float b) { return std::min(a, b) > 0.7F * std::max(a, b); };
  const auto fewest = std::min(left.lines(), right.lines());
  const bool in_turn = switches <= 1 + fewest / 10;
  const bool running = 4 * left.running >= left.lines() && 4 * right.running >= right.lines();
  if (left.is_prose(em) && right.is_prose(em)) {
    if (in_turn && !scanned) return running || similar(left.width, right.width) || level < fewest;
    return running && similar(left.width, right.width) && (scanned || switches >= 2 * level - 2);
  }
  if (!in_turn || scanned) return false;
  if (below_columns && fewest >= 2) return true;
  // A last column that is short, or an index.
  if (left.is_prose(em) && left.full >= 5 && 3 * left.running >= left.lines() &&
      right.extent > kNarrowestColumn * em)
    return true;
  return fewest >= 6 && std::min(left.extent, right.extent) > kNarrowestColumn * em && 5 * level < 4 * fewest;
}

// Where many long phrases start.
std::vector<float> find_gutters(std::span<const Line> lines, float em) {
  float margin = 1e9;
  for (const Line& line : lines) margin = std::min(margin, line.left());
  std::vector<float> starts;
  for (const Line& line : lines) {
    for (const Words phrase : phrases_of(line)) {
      if (phrase[0].left > margin + kNarrowestColumn * em && width_of(phrase) > 5 * em)
        starts.push_back(phrase[0].left);
    }
  }
  std::ranges::sort(starts);
  std::multimap<std::ptrdiff_t, float, std::greater<>> ranked;
  for (auto start = starts.begin(); start != starts.end();) {
    const auto end = std::upper_bound(start, starts.end(), *start + em / 2);
    if (end - start >= 2) ranked.emplace(end - start, *start);
    start = end;
  }
  std::vector<float> gutters;
  for (const auto& [_, x] : ranked) {
    if (gutters.size() < kGuttersTried) gutters.push_back(x - 0.1F * em);
  }
  std::ranges::sort(gutters);
  return gutters;
}

// The first stretch of columns beside this gutter. The words are sorted by their tops.
std::optional<Cut> find_cut(std::span<const Word* const> words, float x, float em) {
  std::optional<Cut> cut;
  for (std::size_t start = 0, end = 0; start < words.size(); start = end) {
    // A part ends at a word across the gutter, or at a blank across the page.
    const auto crosses = [&](const Word* word) {
      return word->left <= x && word->right > x - kNarrowestGutter * em;
    };
    float bottom = words[start]->baseline;
    for (end = start; end < words.size() && !crosses(words[end]) && words[end]->top() < bottom + 2 * em;
         ++end)
      bottom = std::max(bottom, words[end]->baseline);
    const bool crossed = end < words.size() && crosses(words[end]);
    std::size_t last = end;
    while (crossed && last > start && words[last - 1]->top() > words[end]->top() - em / 2) --last;
    if (last > start && are_columns(words.subspan(start, last - start), x, em, cut.has_value()))
      cut = {x, cut ? cut->top : words[start]->top(), words[last - 1]->top()};
    if (!crossed) continue;
    if (cut) break;
    for (const float below = words[end++]->baseline; end < words.size() && words[end]->top() < below;) ++end;
  }
  return cut;
}

void split_into(const File& file, std::vector<Word> words, int depth,
                std::vector<std::vector<Line>>& columns) {
  if (words.empty()) return;
  const float em = usual_size(words);
  std::vector<Line> lines = group_lines(std::move(words));
  std::vector<const Word*> sorted;
  for (const Line& line : lines) {
    for (const Word& word : line.words) sorted.push_back(&word);
  }
  std::ranges::stable_sort(sorted, {}, &Word::top);
  std::optional<Cut> best;
  for (const float x : depth < kDeepestCut ? find_gutters(lines, em) : std::vector<float>()) {
    file.options.poll();
    const std::optional<Cut> cut = find_cut(sorted, x, em);
    if (cut && (!best || cut->bottom - cut->top > 1.1F * (best->bottom - best->top))) best = cut;
  }
  if (!best) {
    columns.push_back(std::move(lines));
    return;
  }
  std::array<std::vector<Word>, 4> parts;
  std::ptrdiff_t reversed = 0;
  for (const Word* word : sorted) {
    parts[word->top() < best->top      ? 0
          : word->top() > best->bottom ? 3
          : word->left > best->x       ? 2
                                       : 1]
        .push_back(*word);
    reversed += is_right_to_left(first_code(word->text));
  }
  if (2 * reversed > std::ssize(sorted)) std::swap(parts[1], parts[2]);
  lines.clear();
  for (std::vector<Word>& part : parts) split_into(file, std::move(part), depth + 1, columns);
}

}  // namespace

std::vector<std::vector<Line>> split_columns(const File& file, std::vector<Word> words) {
  std::vector<std::vector<Line>> columns;
  split_into(file, std::move(words), 0, columns);
  return columns;
}

}  // namespace longreach::documents::pdf
