#include <cmath>
#include <limits>
#include <map>

#include "documents/pdf/tables.h"

namespace longreach::documents::pdf {
namespace {

// The stretches that text covers, as their left and right ends.
class Extents {
 public:
  // How many the phrase overlaps, up to two.
  int overlaps(Words phrase) const {
    int count = 0;
    for (auto it = first_at(phrase[0].left);
         it != ends_.end() && it->first < phrase.back().right && count < 2; ++it)
      ++count;
    return count;
  }

  // Unless it would join two.
  void add(Words phrase) {
    float left = phrase[0].left;
    float right = phrase.back().right;
    const int count = overlaps(phrase);
    if (count > 1) return;
    if (count == 1) {
      const auto it = first_at(left);
      left = std::min(left, it->first);
      right = std::max(right, it->second);
      ends_.erase(it);
    }
    ends_[left] = right;
  }

  const std::map<float, float>& ends() const { return ends_; }

 private:
  std::map<float, float>::const_iterator first_at(float x) const {
    const auto it = ends_.upper_bound(x);
    return it != ends_.begin() && std::prev(it)->second > x ? std::prev(it) : it;
  }

  std::map<float, float> ends_;
};

// In ems. Cells may be only a little further apart than words.
constexpr float kNarrowestGap = 0.44F;

std::vector<Words> cells_of(const Line& line) {
  std::vector<float> gaps;
  for (std::size_t i = 1; i < line.words.size(); ++i)
    gaps.push_back(line.words[i].left - line.words[i - 1].right);
  const float usual = quantile(gaps, 0.5);
  const float slack = line.words[0].recognised ? 0.3F : 0.08F;
  const auto alike =
      std::ranges::count_if(gaps, [&](float gap) { return std::abs(gap - usual) < slack * usual; });
  const bool justified = alike >= 3 && 10 * alike >= 7 * std::ssize(gaps) && usual > 0.33F * line.size;
  return justified ? phrases_of(line)
                   : phrases_of(line, kNarrowestGap + (line.words[0].recognised ? 0.1F : 0));
}

// The words of one line in one column.
struct Piece {
  std::size_t column = 0;
  Words words;
};

// A phrase that runs over a border stays whole, unless it has more than a space there.
std::vector<Piece> pieces_of(const Line& line, std::span<const float> borders) {
  std::vector<Piece> pieces;
  for (const Word& word : line.words) {
    const float at = std::min(word.left + word.size / 2, (word.left + word.right) / 2);
    const std::size_t column = std::ranges::upper_bound(borders, at) - borders.begin();
    if (pieces.empty() || (column > pieces.back().column &&
                           word.left - pieces.back().words.back().right > kNarrowestGap * line.size)) {
      pieces.push_back({column, {&word, 1}});
    } else {
      pieces.back().words = {pieces.back().words.data(), &word + 1};
    }
  }
  return pieces;
}

bool has_rule_between(std::span<const Rule> rules, const Line& above, const Line& below) {
  auto rule = std::ranges::upper_bound(rules, above.baseline, {}, &Rule::at);
  for (int seen = 0; rule != rules.end() && rule->at < below.baseline - 0.5F * below.size && seen < 64;
       ++rule, ++seen) {
    // One that is no longer than the line above may only underline it.
    if (rule->from < below.left() + 2 && rule->to > std::max(above.right(), below.right()) - 2) return true;
  }
  return false;
}

// Then the order of drawing shows which lines share a row.
bool is_drawn_by_rows(std::span<const std::vector<Piece>> lines) {
  std::int32_t last_in_first_column = -1;
  std::int32_t first_elsewhere = std::numeric_limits<std::int32_t>::max();
  for (const auto& line : lines) {
    for (const auto& [column, words] : line) {
      if (words[0].recognised || words[0].order < 0) return false;
      if (column == 0 && words[0].order < last_in_first_column) return false;
      if (column == 0) last_in_first_column = words[0].order;
      if (column > 0 && &line != lines.data()) first_elsewhere = std::min(first_elsewhere, words[0].order);
    }
  }
  return first_elsewhere < last_in_first_column;
}

struct Row {
  std::vector<std::string> cells;
  std::size_t filled = 0;
  std::size_t end = 0;  // Of its lines.
  std::int32_t last_drawn = -1;
};

// Tells a line that goes on with the cells above from one that starts a row.
std::vector<Row> gather_rows(std::span<const Line> lines, std::span<const float> borders,
                             std::span<const Rule> rules) {
  std::vector<std::vector<Piece>> pieces;
  std::vector<float> widths(borders.size() + 1);
  std::vector<float> pitches;  // Above the lines that have several cells.
  std::vector<float> all_pitches;
  std::vector<bool> ruled;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    for (const auto& [column, words] : pieces.emplace_back(pieces_of(lines[i], borders)))
      widths[column] = std::max(widths[column], words.back().right - words[0].left);
    if (i > 0) all_pitches.push_back(lines[i].baseline - lines[i - 1].baseline);
    if (i > 0 && pieces[i].size() > 1) pitches.push_back(all_pitches.back());
    ruled.push_back(i > 0 && has_rule_between(rules, lines[i - 1], lines[i]));
  }
  const float row_pitch = std::max(quantile(pitches, 0.6), quantile(all_pitches, 0.75));
  const bool drawn_by_rows = is_drawn_by_rows(pieces);
  const auto rule_count = std::ranges::count(ruled, true);
  const bool all_ruled = rule_count >= 3 && 2 * rule_count >= std::ssize(pitches);

  std::vector<Row> rows;
  std::vector<Words> above(widths.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    bool wrapped = true;
    bool lower = false;
    bool stacked_numbers = false;
    for (const auto& [column, words] : pieces[i]) {
      const Words last = above[column];
      const std::int32_t start = first_code(words[0].text);
      const float needed =
          is_unspaced(start) ? 2 * words[0].size : words[0].right - words[0].left + words[0].size;
      // Cells that are centred in their row start below the tallest one.
      wrapped &= last.empty() ? above[0].empty()
                              : last.back().right - last[0].left + needed > widths[column] || is_lower(start);
      lower |= is_lower(start);
      stacked_numbers |= !last.empty() && is_number(text_of(words)) && is_number(text_of(last)) &&
                         !last.back().text.ends_with('-');
    }
    bool goes_on = false;
    if (i > 0 && !ruled[i] && !stacked_numbers) {
      const float pitch = lines[i].baseline - lines[i - 1].baseline;
      const bool fewer = pieces[i].size() < rows.back().filled;
      const bool tight = pitch < 0.88F * row_pitch;
      const bool near = pitch < 1.55F * lines[i].size && pitch < 1.1F * row_pitch;
      const bool indented = pieces[i][0].column > 0;
      const bool starts_next =
          !tight && i + 1 < lines.size() && all_pitches[i] < 0.88F * pitch && pieces[i + 1][0].column == 0;
      const bool drawn_within = drawn_by_rows && pieces[i][0].words[0].order < rows.back().last_drawn &&
                                pitch < 1.55F * lines[i].size;
      goes_on = drawn_within || pitch < 0.85F * lines[i].size ||
                (all_ruled && pitch < 1.7F * lines[i].size) ||
                (near && indented && pieces[i].size() == 1 && !above[pieces[i][0].column].empty() &&
                 !starts_next) ||
                (wrapped && tight && (fewer || lower || rows.back().cells[0].empty())) ||
                (wrapped && near && fewer && !starts_next && (indented || (lower && pieces[i].size() == 1)));
    }
    if (!goes_on) {
      rows.push_back({std::vector<std::string>(widths.size())});
      std::ranges::fill(above, Words());
    }
    for (const auto& [column, words] : pieces[i]) {
      rows.back().last_drawn = std::max(rows.back().last_drawn, words[0].order);
      rows.back().filled += above[column].empty();
      join_line(rows.back().cells[column], text_of(above[column] = words));
    }
    rows.back().end = i + 1;
  }
  return rows;
}

// How many lines keep to the gaps of those before them.
std::size_t count_aligned(std::span<const Line> lines, std::vector<std::vector<Words>>& phrases) {
  Extents extents;
  float widest_pitch = 0;
  int single = 0;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const Line& line = lines[i];
    std::vector<Words> own = cells_of(line);
    if (line.words[0].table >= 0 ||
        (i == 0 &&
         (own.size() < 2 || (own.size() < 3 && phrases_of(line).size() < 2 && !is_bold(line.words)))))
      return i;
    if (i > 0) {
      const float pitch = line.baseline - lines[i - 1].baseline;
      const float most = own.size() == 1 ? 2.4F : 3.4F;
      if (pitch > most * line.size || line.size > 1.2F * lines[0].size || line.size < 0.7F * lines[0].size)
        return i;
      if (i > 2 && pitch > (own.size() == 1 ? 1.45F : 2.1F) * widest_pitch) return i;
      widest_pitch = std::max(widest_pitch, pitch);
      const auto bridges =
          std::ranges::count_if(own, [&](Words phrase) { return extents.overlaps(phrase) > 1; });
      if (2 * bridges > std::ssize(own) || (bridges > 0 && extents.ends().size() == 2)) return i;
      single = own.size() == 1 ? single + 1 : 0;
      if (single > 30) return i;
    }
    for (const Words phrase : own) extents.add(phrase);
    phrases.push_back(std::move(own));
  }
  return lines.size();
}

// Whether most cells of a column share their left ends, their right ends or their middles.
bool is_aligned(std::span<const Words> cells) {
  for (const float share : {0.F, 1.F, 0.5F}) {
    std::vector<float> places;
    for (const Words cell : cells) places.push_back(std::lerp(cell[0].left, cell.back().right, share));
    const float usual = quantile(places, 0.5);
    const auto near =
        std::ranges::count_if(places, [&](float x) { return std::abs(x - usual) < 0.3F * cells[0][0].size; });
    if (near >= 2 && 2 * near >= std::ssize(cells)) return true;
  }
  return false;
}

// Nothing, if the gaps are only those of justified prose.
std::vector<float> find_lefts(const std::vector<std::vector<Words>>& phrases) {
  // The fullest lines come first, so that a heading over two columns does not join them.
  std::vector<const std::vector<Words>*> fullest;
  fullest.reserve(phrases.size());
  for (const auto& line : phrases) fullest.push_back(&line);
  std::ranges::stable_sort(fullest, std::greater(), [](const auto* line) { return line->size(); });
  Extents extents;
  for (const auto* line : fullest) {
    for (const Words phrase : *line) extents.add(phrase);
  }
  const std::vector<std::pair<float, float>> ends(extents.ends().begin(), extents.ends().end());
  std::vector<std::vector<Words>> cells(ends.size());
  std::vector<bool> headed(ends.size());
  for (const auto& line : phrases) {
    for (const Words phrase : line) {
      const std::size_t after =
          std::ranges::upper_bound(ends, phrase[0].left, {}, &std::pair<float, float>::first) - ends.begin();
      if (after == 0 || extents.overlaps(phrase) > 1) continue;
      cells[after - 1].push_back(phrase);
      if (&line == phrases.data()) headed[after - 1] = true;
    }
  }
  const auto aligned =
      std::ranges::count_if(cells, [](const auto& column) { return !column.empty() && is_aligned(column); });
  const float size = phrases[0][0][0].size;
  float narrowest = 1e9;
  for (std::size_t i = 1; i < ends.size(); ++i)
    narrowest = std::min(narrowest, ends[i].first - ends[i - 1].second);
  if (narrowest < 1.5F * size &&
      (aligned < 2 || 2 * aligned < std::ssize(ends) || (phrases.size() == 2 && ends.size() == 2)))
    return {};

  // A heading that is set to the left and numbers that are set to the right are one column.
  const auto only_heading = [&](std::size_t i) { return headed[i] && cells[i].size() == 1; };
  std::vector<float> lefts;
  for (std::size_t i = 0; i < ends.size(); ++i) {
    lefts.push_back(ends[i].first);
    if (i + 1 < ends.size() &&
        ((only_heading(i) && !headed[i + 1]) || (i > 0 && !headed[i] && only_heading(i + 1))))
      ++i;
  }
  return lefts;
}

}  // namespace

std::string join_cells(std::span<const std::string> cells) {
  std::string row;
  for (const std::string& cell : cells) row.append(&cell == cells.data() ? "" : "\t").append(cell);
  return row;
}

void join_header(Table& table, bool ruled) {
  if (table.rows.size() < 3) return;
  const std::vector<std::string> upper = split(table.rows[0], '\t');
  std::vector<std::string> lower = split(table.rows[1], '\t');
  const auto is_label = [](const std::string& cell) {
    return !cell.empty() &&
           (!is_number(cell) || (cell.size() == 4 && (cell.starts_with("19") || cell.starts_with("20"))));
  };
  std::vector<std::size_t> labels;
  for (std::size_t i = 1; i < upper.size(); ++i) {
    if (!upper[i].empty()) labels.push_back(i);
  }
  const std::size_t values = upper.size() - 1;
  if (labels.empty() || labels.size() == values || !std::all_of(lower.begin() + 1, lower.end(), is_label))
    return;
  const std::size_t group = values / labels.size();
  if (ruled ? labels[0] != 1 : labels.size() < 2 || values % labels.size() != 0) return;
  for (std::size_t i = 0; !ruled && i < labels.size(); ++i) {
    if ((labels[i] - 1) / group != i) return;
  }
  for (std::size_t i = 0; i < lower.size(); ++i) {
    const std::string& label = upper[i == 0  ? 0
                                     : ruled ? std::ranges::upper_bound(labels, i)[-1]
                                             : labels[(i - 1) / group]];
    if (label != lower[i]) lower[i] = label + ' ' + lower[i];
  }
  table.rows.erase(table.rows.begin());
  table.rows[0] = join_cells(lower);
}

std::vector<std::string> rows_of(std::span<const Line> lines, std::span<const float> borders) {
  std::vector<std::string> rows;
  for (const Row& row : gather_rows(lines, borders, {})) rows.push_back(join_cells(row.cells));
  return rows;
}

AlignedTable find_aligned_table(std::span<const Line> lines, std::span<const Rule> horizontal) {
  std::vector<std::vector<Words>> phrases;
  lines = lines.first(count_aligned(lines, phrases));
  const auto divided = std::ranges::count_if(phrases, [](const auto& line) { return line.size() > 1; });
  // Another try after only one line could take quadratic time.
  const auto none = [&] { return AlignedTable{.lines = 1 + lines.size() / 16}; };
  const auto wide =
      std::ranges::count_if(lines, [](const Line& line) { return phrases_of(line).size() > 1; });
  if (divided < 2 || (wide < 2 && divided < 4)) return none();
  Table table{.lefts = find_lefts(phrases), .size = lines[1].size, .bold_header = is_bold(lines[0].words)};
  std::size_t count = 0;
  for (const auto& line : phrases) count += line.size();
  // Scattered labels would make a table of empty cells.
  if (table.lefts.size() < 2 || table.lefts.size() * lines.size() > 20 * count) return none();

  std::vector<Row> rows = gather_rows(lines, std::span(table.lefts).subspan(1), horizontal);
  while (!rows.empty() && rows.back().filled < 2 && !rows.back().cells[0].empty()) rows.pop_back();
  const auto is_sentence = [](const Row& row) { return row.filled == 1 && row.cells[0].ends_with('.'); };
  if (rows.size() < 2 || 4 * std::ranges::count_if(rows, is_sentence) >= std::ssize(rows)) return none();
  for (const Row& row : rows) table.rows.push_back(join_cells(row.cells));
  join_header(table, false);
  return {std::move(table), rows.back().end};
}

}  // namespace longreach::documents::pdf
