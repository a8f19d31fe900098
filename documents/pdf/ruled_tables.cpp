#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "documents/pdf/tables.h"

namespace longreach::documents::pdf {
namespace {

// Rules that are this near touch, or are one double rule.
constexpr float kReach = 3;
// More than this is a drawing.
constexpr std::size_t kMostCrossings = 4'000'000;

struct Grid {
  std::vector<Rule> horizontal;
  std::vector<Rule> vertical;
};

void join_rules(std::vector<Rule>& rules) {
  std::ranges::sort(rules, {}, &Rule::at);
  for (std::size_t i = 1; i < rules.size(); ++i) {
    if (rules[i].at - rules[i - 1].at < kReach) rules[i].at = rules[i - 1].at;
  }
  std::ranges::sort(rules, {}, [](const Rule& rule) { return std::pair(rule.at, rule.from); });
  std::vector<Rule> joined;
  for (const Rule& rule : rules) {
    if (!joined.empty() && joined.back().at == rule.at && rule.from < joined.back().to + kReach) {
      joined.back().to = std::max(joined.back().to, rule.to);
    } else {
      joined.push_back(rule);
    }
  }
  rules = std::move(joined);
}

// The sets of rules that touch, by a sweep down the page.
std::vector<Grid> find_grids(const Page& page) {
  std::vector<Rule> vertical = page.vertical;
  std::ranges::sort(vertical, {}, &Rule::from);
  std::vector<std::size_t> parent(vertical.size() + page.horizontal.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](std::size_t i) {
    while (parent[i] != i) i = parent[i] = parent[parent[i]];
    return i;
  };
  std::multimap<float, std::size_t> open;
  std::size_t next = 0;
  std::size_t crossings = 0;
  for (std::size_t i = 0; i < page.horizontal.size(); ++i) {
    const Rule& rule = page.horizontal[i];
    for (; next < vertical.size() && vertical[next].from < rule.at + kReach; ++next)
      open.emplace(vertical[next].at, next);
    for (auto it = open.lower_bound(rule.from - kReach); it != open.end() && it->first < rule.to + kReach;) {
      if (vertical[it->second].to < rule.at - kReach) {
        it = open.erase(it);
        continue;
      }
      if (++crossings > kMostCrossings) return {};
      parent[root(vertical.size() + i)] = root(it++->second);
    }
  }
  std::map<std::size_t, Grid> sets;
  for (std::size_t i = 0; i < vertical.size(); ++i) sets[root(i)].vertical.push_back(vertical[i]);
  for (std::size_t i = 0; i < page.horizontal.size(); ++i) {
    if (const auto set = sets.find(root(vertical.size() + i)); set != sets.end())
      set->second.horizontal.push_back(page.horizontal[i]);
  }
  std::vector<Grid> grids;
  for (auto& [_, grid] : sets) {
    std::ranges::sort(grid.vertical, {}, [](const Rule& rule) { return std::pair(rule.at, rule.from); });
    if (!grid.horizontal.empty()) grids.push_back(std::move(grid));
  }
  // The inner ones first.
  std::ranges::stable_sort(
      grids, {}, [](const Grid& grid) { return grid.horizontal.back().at - grid.horizontal[0].at; });
  return grids;
}

// Where the rules lie, and where those across them end if the table has no frame.
std::vector<float> borders_of(std::span<const Rule> rules, std::span<const Rule> across) {
  std::vector<float> borders;
  const float first = std::ranges::min(across, {}, &Rule::from).from;
  const float last = std::ranges::max(across, {}, &Rule::to).to;
  if (first < rules.front().at - 2 * kReach) borders.push_back(first);
  for (const Rule& rule : rules) {
    if (borders.empty() || borders.back() != rule.at) borders.push_back(rule.at);
  }
  if (last > borders.back() + 2 * kReach) borders.push_back(last);
  return borders;
}

bool is_ruled(std::span<const Rule> rules, float at, float along) {
  const auto after = std::ranges::upper_bound(rules, std::pair(at, along), {},
                                              [](const Rule& rule) { return std::pair(rule.at, rule.from); });
  return after != rules.begin() && after[-1].at == at && after[-1].to >= along;
}

std::size_t interval_of(std::span<const float> borders, float at) {
  return std::upper_bound(borders.begin() + 1, borders.end() - 1, at) - borders.begin() - 1;
}

// A word that is too long for its cell runs over the right border.
float anchor_of(const Word& word) {
  return std::min(word.left + word.size / 2, (word.left + word.right) / 2);
}

// Whether the lines between two rules are rows of their own, as where only the header is ruled off.
bool holds_rows(std::span<const Line> lines, std::span<const float> xs, bool most_of_table) {
  std::size_t words = 0;
  for (const Line& line : lines) words += line.words.size();
  if (lines.size() < 2 || lines.size() * xs.size() > 20 * words) return false;
  std::map<std::size_t, std::size_t> numbers;
  std::size_t starts = 0;
  for (const Line& line : lines) {
    const std::size_t first = interval_of(xs, anchor_of(line.words[0]));
    if (first != 0 || interval_of(xs, anchor_of(line.words.back())) == 0) continue;
    starts += !is_lower(first_code(line.words[0].text));
    for (const Words phrase : phrases_of(line))
      numbers[interval_of(xs, anchor_of(phrase[0]))] += is_number(text_of(phrase));
  }
  const bool amounts = std::ranges::any_of(numbers, [](const auto& column) { return column.second >= 2; });
  return most_of_table ? amounts || starts >= 4 : amounts && starts >= 3;
}

std::optional<Table> fill_grid(const File& file, const Grid& grid, std::span<const float> xs,
                               std::span<const float> ys, std::span<Word* const> words) {
  const std::size_t columns = xs.size() - 1;
  const std::size_t rows = ys.size() - 1;
  // Each place belongs to the first place of its merged cell.
  std::vector<std::uint32_t> owner(rows * columns);
  for (std::size_t row = 0, i = 0; row < rows; ++row) {
    for (std::size_t column = 0; column < columns; ++column, ++i) {
      const bool left = column == 0 || is_ruled(grid.vertical, xs[column], (ys[row] + ys[row + 1]) / 2);
      const bool top = row == 0 || is_ruled(grid.horizontal, ys[row], (xs[column] + xs[column + 1]) / 2);
      owner[i] = !left ? owner[i - 1] : !top ? owner[i - columns] : i;
    }
  }
  std::map<std::size_t, std::vector<Word>> cells;
  std::vector<std::vector<const Word*>> bands(rows);
  std::set<long> starts;
  for (const Word* word : words) {
    if (!word->attached) starts.insert(std::lround(2 * word->left));
  }
  std::size_t last_column = 0;
  for (const Word* word : words) {
    const std::size_t row = interval_of(ys, word->middle());
    // The rest of a word that overflows stays with it, unless it is just where the next column's cells start.
    if (!word->attached || word == words[0] || starts.contains(std::lround(2 * word->left)))
      last_column = interval_of(xs, anchor_of(*word));
    cells[owner[row * columns + last_column]].push_back(*word);
    bands[row].push_back(word);
  }
  std::map<std::size_t, std::string> texts;
  std::vector<bool> used(columns);
  std::vector<int> filled(rows);
  for (auto& [place, cell] : cells) {
    if (texts.size() % 1024 == 0) file.options.poll();
    std::string& text = texts[place];
    const std::vector<Line> lines = group_lines(std::move(cell));
    for (const Line& line : lines) join_line(text, text_of(line.words));
    // A frame round columns of prose.
    if (rows <= 3 && lines.size() > 15 && text.size() > 35 * lines.size() && cells.size() <= 4)
      return std::nullopt;
    used[place % columns] = true;
    ++filled[place / columns];
  }
  if (std::ranges::max(filled) < 2) return std::nullopt;

  Table table{.size = words[words.size() / 2]->size};
  std::vector<float> borders;
  for (std::size_t column = 0; column < columns; ++column) {
    if (used[column]) table.lefts.push_back(xs[column]);
  }
  borders.assign(table.lefts.begin() + 1, table.lefts.end());
  std::int64_t bytes = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    if (filled[row] == 0) continue;
    std::vector<Word> band;
    for (const Word* word : bands[row]) band.push_back(*word);
    if (table.rows.empty()) table.bold_header = is_bold(band);
    const bool most = 2 * band.size() > words.size() && rows <= 4;
    if (const std::vector<Line> lines = group_lines(std::move(band)); holds_rows(lines, xs, most)) {
      std::ranges::move(rows_of(lines, borders), std::back_inserter(table.rows));
      continue;
    }
    std::vector<std::string> line;
    for (std::size_t column = 0; column < columns; ++column) {
      if (!used[column]) continue;
      // A cell that spans rows is repeated in each.
      const auto text = texts.find(owner[row * columns + column]);
      line.push_back(text != texts.end() && text->first % columns == column ? text->second : "");
    }
    table.rows.push_back(join_cells(line));
    file.check_text(bytes += std::ssize(table.rows.back()));
  }
  // Empty cells in the first row may be only empty.
  bool merged = false;
  for (std::size_t column = 1; column < columns; ++column) merged |= owner[column] != column;
  if (merged) join_header(table, true);
  return table;
}

}  // namespace

void take_ruled_tables(const File& file, Page& page) {
  join_rules(page.horizontal);
  join_rules(page.vertical);
  std::ranges::stable_sort(page.words, {}, &Word::middle);
  std::vector<Word> tables;
  for (const Grid& grid : find_grids(page)) {
    const std::vector<float> xs = borders_of(grid.vertical, grid.horizontal);
    const std::vector<float> ys = borders_of(grid.horizontal, grid.vertical);
    if (xs.size() < 3 || ys.size() < 2 || ys[0] > page.height || xs[0] > page.width) continue;
    file.options.poll();
    std::vector<Word*> inside;
    for (auto word = std::ranges::lower_bound(page.words, ys[0], {}, &Word::middle);
         word != page.words.end() && word->middle() < ys.back(); ++word) {
      if (!word->text.empty() && anchor_of(*word) > xs[0] && anchor_of(*word) < xs.back())
        inside.push_back(&*word);
    }
    // A chart has few words for its cells.
    if ((xs.size() - 1) * (ys.size() - 1) > 20 * inside.size()) continue;
    std::ranges::stable_sort(inside, {}, &Word::order);
    std::optional<Table> table = fill_grid(file, grid, xs, ys, inside);
    if (!table) continue;
    tables.push_back({.left = xs[0],
                      .right = xs.back(),
                      .baseline = ys.back(),
                      .size = ys.back() - ys[0],
                      .order = inside[0]->order,
                      .table = static_cast<std::int32_t>(page.tables.size())});
    page.tables.push_back(std::move(*table));
    for (Word* word : inside) word->text.clear();
  }
  // What lies off the page is not shown, but the rows of a table that is too long for it are still meant.
  std::erase_if(page.words, [&](const Word& word) {
    return word.text.empty() || word.right < 0 || word.left > page.width || word.baseline < 0 ||
           word.top() > page.height;
  });
  page.words.insert(page.words.end(), tables.begin(), tables.end());
}

}  // namespace longreach::documents::pdf
