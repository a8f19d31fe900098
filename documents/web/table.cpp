#include "documents/web/table.h"

#include <algorithm>
#include <utility>

#include "documents/unicode.h"

namespace longreach::documents {
namespace {

constexpr std::int64_t kWidestSpan = 1000;  // The standard's.
constexpr std::int64_t kMostColumns = 100'000;
// A page's tables may have so many slots, and one more for each byte of its markup.
constexpr std::int64_t kSlotAllowance = 10'000'000;
constexpr std::int64_t kLongCellBytes = 2000;
constexpr std::size_t kMostHeaderRows = 6;

using Cell = HtmlTable::Cell;
using Row = HtmlTable::Row;

bool is_th(const Cell& cell) { return tag_of(*cell.node) == GUMBO_TAG_TH; }

void drop_unused_columns(HtmlTable& table) {
  std::vector<std::int64_t> starts;
  for (const Row& row : table.rows) {
    for (const Cell& cell : row.cells) starts.push_back(cell.column);
  }
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  const auto rank = [&](std::int64_t column) {
    return std::ranges::lower_bound(starts, column) - starts.begin();
  };
  for (Row& row : table.rows) {
    for (Cell& cell : row.cells) {
      cell.columns = rank(cell.column + cell.columns) - rank(cell.column);
      cell.column = rank(cell.column);
    }
  }
  table.width = std::ssize(starts);
}

// A column's text in the current row.
struct Slot {
  std::string text;
  const Cell* cell = nullptr;
  std::int64_t rows_left = 0;
};

// It has text only in its first cell, which does not reach into the next row.
bool is_title(std::span<const Slot> slots, const Row& row) {
  const Cell* first = slots[0].cell;
  if (first == nullptr || slots[0].rows_left > 1 || (slots.size() < 3 && row.cells.size() > 1)) return false;
  return std::ranges::all_of(slots,
                             [&](const Slot& slot) { return slot.cell == first || slot.text.empty(); });
}

bool continues_header(const Row& above, const Row& row, std::span<const Slot> slots, bool blank_corner) {
  if (above.in_head || row.in_head) return row.in_head;
  const auto wide = [](const Cell& cell) { return cell.columns > 1; };
  const auto tall = [](const Cell& cell) { return cell.rows > 1; };
  if (!std::ranges::any_of(above.cells, wide) || is_title(slots, row)) return false;
  if (std::ranges::all_of(slots, [](const Slot& slot) { return slot.text.empty() || is_th(*slot.cell); }))
    return true;
  // A word processor marks no header. Its shape is then groups of columns, beside a tall or an empty corner.
  return std::ranges::none_of(above.cells, is_th) &&
         (std::ranges::any_of(above.cells, tall) || (blank_corner && slots[0].text.empty()));
}

}  // namespace

TableLayout::TableLayout(const File& file, const StyleSheet& styles, std::int64_t markup_bytes)
    : file_(file), styles_(styles), slots_left_(kSlotAllowance + markup_bytes) {}

void TableLayout::spend(std::int64_t slots) {
  const std::int64_t before = std::exchange(slots_left_, slots_left_ - slots);
  if (slots_left_ < 0)
    file_.refuse("has a table that expands to millions of empty or merged cells. Save it as CSV.");
  if (before / 4096 != slots_left_ / 4096) file_.options.poll();
}

void TableLayout::place_group(const HtmlNode& group, HtmlTable& table) {
  std::vector<const HtmlNode*> rows;
  for (const HtmlNode* node : children(group)) {
    if (tag_of(*node) != GUMBO_TAG_TR) continue;
    if (const CssStyle style = styles_.style_of(*node);
        style.display != "none" && style.visibility != "collapse" && style.visibility != "hidden")
      rows.push_back(node);
  }
  std::vector<std::int64_t> free_from;  // For each column, the first row that no earlier cell covers.
  for (std::int64_t y = 0; y < std::ssize(rows); ++y) {
    Row& row = table.rows.emplace_back(Row{rows[y], {}, tag_of(group) == GUMBO_TAG_THEAD});
    std::int64_t x = 0;
    for (const HtmlNode* node : children(*rows[y])) {
      if ((tag_of(*node) != GUMBO_TAG_TD && tag_of(*node) != GUMBO_TAG_TH) || styles_.hides(*node)) continue;
      for (; x < std::ssize(free_from) && free_from[x] > y; ++x) spend(1);
      Cell cell{node, x,
                std::clamp<std::int64_t>(integer_attribute(*node, "colspan").value_or(1), 1, kWidestSpan)};
      const std::int64_t span = integer_attribute(*node, "rowspan").value_or(1);
      cell.rows = std::clamp<std::int64_t>(span == 0 ? std::ssize(rows) : span, 1, std::ssize(rows) - y);
      x += cell.columns;
      if (x > kMostColumns) file_.refuse("has a table of more than 100,000 columns. Save it as CSV.");
      spend(cell.rows > 1 ? cell.columns + std::max<std::int64_t>(x - std::ssize(free_from), 0) : 1);
      if (cell.rows > 1) {
        if (x > std::ssize(free_from)) free_from.resize(x);
        std::fill_n(free_from.begin() + cell.column, cell.columns, y + cell.rows);
      }
      row.cells.push_back(cell);
    }
  }
}

HtmlTable TableLayout::place_cells(const HtmlNode& table) {
  HtmlTable placed;
  // The first head goes to the top and the first foot to the bottom. Any others stay where they are.
  const auto first = [&](GumboTag tag) {
    const auto found =
        std::ranges::find(children(table), tag, [](const HtmlNode* node) { return tag_of(*node); });
    return found != children(table).end() ? *found : nullptr;
  };
  const HtmlNode* head = first(GUMBO_TAG_THEAD);
  const HtmlNode* foot = first(GUMBO_TAG_TFOOT);
  const auto place = [&](const HtmlNode* node) {
    if (node == nullptr || !is_element(*node) || styles_.hides(*node)) return;
    if (tag_of(*node) == GUMBO_TAG_CAPTION) placed.captions.push_back(node);
    if (node->type != GUMBO_NODE_TEMPLATE) place_group(*node, placed);
  };
  place(head);
  for (const HtmlNode* node : children(table)) {
    if (node != head && node != foot) place(node);
  }
  place(foot);
  // A head that is never closed holds the body too.
  if (placed.rows.size() > 1 && std::ranges::all_of(placed.rows, &Row::in_head)) {
    for (Row& row : placed.rows) row.in_head = false;
  }
  drop_unused_columns(placed);
  return placed;
}

TableLayout::Content TableLayout::measure(const HtmlNode& node) {
  if (node.type == GUMBO_NODE_TEXT) return {std::ssize(trim(node.v.text.text))};
  const GumboTag tag = tag_of(node);
  if (tag == GUMBO_TAG_SCRIPT || tag == GUMBO_TAG_STYLE || tag == GUMBO_TAG_SELECT) return {};
  if (tag == GUMBO_TAG_TABLE && measured_.contains(&node)) return measured_[&node];
  Content content{
      0, tag == GUMBO_TAG_TABLE || tag == GUMBO_TAG_PRE || (tag >= GUMBO_TAG_H1 && tag <= GUMBO_TAG_H6)};
  for (const HtmlNode* child : children(node)) {
    const Content inner = measure(*child);
    content.bytes += inner.bytes;
    content.structured |= inner.structured || content.bytes > kLongCellBytes;
  }
  if (tag == GUMBO_TAG_TABLE) measured_[&node] = content;
  return content;
}

bool TableLayout::is_layout(const HtmlNode& node, const HtmlTable& table) {
  if (table.width < 2) return true;
  const std::string role = lower_ascii(attribute(node, "role").value_or(""));
  const auto is_header = [](const Row& row) { return row.in_head || std::ranges::any_of(row.cells, is_th); };
  if (role != "presentation" && role != "none" && std::ranges::any_of(table.rows, is_header)) return false;
  std::int64_t full_rows = 0;
  std::int64_t plain_bytes = 0;
  std::int64_t structured_bytes = 0;
  for (const Row& row : table.rows) {
    full_rows += row.cells.size() > 1;
    for (const Cell& cell : row.cells) {
      const Content content = measure(*cell.node);
      (content.structured ? structured_bytes : plain_bytes) += content.bytes;
    }
  }
  return table.rows.size() < 2 || structured_bytes > (full_rows < 3 ? 0 : plain_bytes);
}

void TableLayout::emit_rows(const HtmlTable& table, const CellText& text_of, const RowSink& sink) {
  spend(table.width * std::ssize(table.rows));
  std::vector<Slot> slots(table.width);
  std::vector<std::string> cells(table.width);
  std::vector<const Row*> header;  // Its rows so far, whose text is in `cells`.
  bool in_body = false;
  for (const Row& row : table.rows) {
    for (Slot& slot : slots) {
      if (--slot.rows_left <= 0) slot = {};
    }
    std::int64_t bytes = 0;
    for (const Cell& cell : row.cells) {
      const std::string text = text_of(*cell.node);
      file_.check_text(bytes += std::ssize(text) * cell.columns);
      spend(cell.columns - 1);
      std::fill_n(slots.begin() + cell.column, cell.columns, Slot{text, &cell, cell.rows});
    }
    if (std::ranges::all_of(slots, [](const Slot& slot) { return slot.text.empty(); })) continue;
    if (!in_body && header.empty() && is_title(slots, row)) {
      sink(*row.node, {&slots[0].text, 1});
      continue;
    }
    if (!in_body && (header.empty() || (header.size() < kMostHeaderRows &&
                                        continues_header(*header.back(), row, slots, cells[0].empty())))) {
      header.push_back(&row);
      for (std::size_t x = 0; x < slots.size(); ++x) {
        if (slots[x].text.empty() || (header.size() > 1 && slots[x].rows_left < slots[x].cell->rows))
          continue;
        cells[x] += (cells[x].empty() ? "" : " ") + slots[x].text;
      }
      continue;
    }
    if (!std::exchange(in_body, true)) sink(*header[0]->node, cells);
    // A label that spans from the first column, such as "Total", is no value of the others.
    for (std::size_t x = 0; x < slots.size(); ++x)
      cells[x] = x > 0 && slots[x].cell == slots[0].cell ? "" : slots[x].text;
    sink(*row.node, cells);
  }
  if (!in_body && !header.empty()) sink(*header[0]->node, cells);
}

}  // namespace longreach::documents
