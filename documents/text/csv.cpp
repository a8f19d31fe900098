#include "documents/text/csv.h"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "documents/header_rows.h"
#include "documents/strings.h"
#include "documents/text/encoding.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

// A comma is also a decimal mark, so it loses a tie.
constexpr std::string_view kSeparators = "\t;|,";
constexpr std::size_t kSniffedBytes = 256 << 10;
constexpr std::size_t kMostColumns = 16384;

struct Dialect {
  char separator = ',';
  bool quotes = true;
  std::size_t width = 0;  // The usual count of cells, up to the last that is filled.
};

using Row = std::vector<std::string>;

// Calls take(row, its first line). Returns the first line of a row whose quote is never closed, or else 0.
template <class Take>
std::int64_t parse_rows(std::string_view text, const Dialect& dialect, const Take& take) {
  csv_parser parser{};
  csv_init(&parser, 0);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> guard(&parser, csv_free);
  csv_set_delim(&parser, dialect.separator);
  csv_set_quote(&parser, dialect.quotes ? '"' : '\0');
  csv_set_space_func(&parser, [](unsigned char c) -> int { return c == ' '; });
  struct Pending {
    Row row;
    bool ended = false;
  } pending;
  const auto on_cell = [](void* cell, std::size_t size, void* to) {
    Row& row = static_cast<Pending*>(to)->row;
    if (row.size() <= kMostColumns) row.emplace_back(size > 0 ? static_cast<const char*>(cell) : "", size);
  };
  const auto on_end = [](int, void* to) { static_cast<Pending*>(to)->ended = true; };
  std::int64_t first = 0;
  for (std::int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = take_line(text);
    if (first == 0 && line.find_first_not_of(' ') == std::string_view::npos) continue;
    if (first == 0) first = number;
    csv_parse(&parser, line.data(), line.size(), on_cell, on_end, &pending);
    csv_parse(&parser, "\n", 1, on_cell, on_end, &pending);
    if (!pending.ended) continue;
    take(pending.row, std::exchange(first, 0));
    pending.row.clear();
    pending.ended = false;
  }
  return first;
}

std::size_t filled_width(const Row& row) {
  return row.rend() - std::find_if_not(row.rbegin(), row.rend(), is_blank);
}

std::pair<std::size_t, std::int64_t> commonest(const std::map<std::size_t, std::int64_t>& counts) {
  const auto most =
      std::max_element(counts.rbegin(), counts.rend(), [](auto a, auto b) { return a.second < b.second; });
  return *most;
}

// Such as "12,50" or "1,200", in a file of one column.
bool is_split_number(const Row& row) {
  const auto is_digits = [](std::string_view cell) {
    return !cell.empty() && cell.find_first_not_of("0123456789.") == std::string_view::npos;
  };
  return is_digits(std::string_view(row[0]).substr(row[0].starts_with('-'))) &&
         std::all_of(row.begin() + 1, row.end(), is_digits);
}

// The one under which the most lines lie in rows of one width.
std::optional<Dialect> sniff_dialect(std::string_view text, std::string_view separators) {
  std::optional<Dialect> best;
  std::int64_t most = 0;
  for (const bool quotes : {true, false}) {
    for (const char separator : separators) {
      std::map<std::size_t, std::int64_t> sizes;
      std::map<std::size_t, std::int64_t> filled;
      std::int64_t all = 0;
      bool one_column = separator == ',';
      const std::int64_t unclosed =
          parse_rows(text.substr(0, kSniffedBytes), {separator, quotes}, [&](const Row& row, std::int64_t) {
            std::int64_t lines = 1;
            for (const std::string& cell : row) lines += std::ranges::count(cell, '\n');
            one_column &= row.size() < 2 || (all > 0 && is_split_number(row));
            all += lines;
            if (row.size() < 2) return;
            sizes[row.size()] += lines;
            ++filled[filled_width(row)];
          });
      if (sizes.empty() || one_column || (unclosed > 0 && text.size() <= kSniffedBytes)) continue;
      const std::int64_t lines = commonest(sizes).second;
      // Quotes are the rule, so they are set aside only where that is far more regular.
      if (lines <= (quotes ? most : 2 * most) || 4 * lines < all) continue;
      most = lines;
      best = {separator, quotes, commonest(filled).first};
    }
  }
  return best;
}

// A header that lies below other rows.
struct LateHeader {
  std::int64_t line = 0;
  std::int64_t groups_line = 0;  // Of a row that is joined into the names.
  Row names;
};

LateHeader find_late_header(std::string_view text, const Dialect& dialect) {
  LateHeader header;
  Row above;
  std::int64_t above_line = 0;
  bool ended = false;
  parse_rows(text.substr(0, kSniffedBytes), dialect, [&](const Row& row, std::int64_t line) {
    if (ended || filled_width(row) == 0) return;
    ended = names_columns(row, dialect.width) || !may_lie_above_header(row, dialect.width);
    if (!ended) {
      above = row;
      above_line = line;
    } else if (above_line > 0 && names_columns(row, dialect.width)) {
      header = {line, 0, row};
      if (filled_width(above) > 1 && join_groups(above, header.names)) header.groups_line = above_line;
    }
  });
  return header;
}

// What a stray quote does when a later one closes it: a cell has a line with a whole row's separators.
bool swallows_rows(const Row& row, const Dialect& dialect) {
  for (std::string_view cell : row) {
    for (take_line(cell); !cell.empty();) {
      const std::string_view line = take_line(cell);
      if (std::cmp_equal(std::ranges::count(line, dialect.separator) + 1, dialect.width) &&
          line.find(std::string{dialect.separator, ' '}) == std::string_view::npos && dialect.width > 1)
        return true;
    }
  }
  return false;
}

}  // namespace

Document read_csv(const File& file) {
  std::string text = decode_text(file, file.bytes);
  std::string separators(kSeparators);
  // Excel's way to name one.
  if (constexpr std::size_t kLength = 5;
      text.starts_with("sep=") && text.find('\n') == kLength && text[4] > 0) {
    separators = text[4];
    text.erase(0, kLength);
  }
  const std::optional<Dialect> dialect = sniff_dialect(text, separators);
  Writer writer(file);
  if (!dialect) {
    writer.locate(1 + static_cast<std::int64_t>(std::min(text.find_first_not_of('\n'), text.size())));
    writer.verbatim(text);
    return writer.finish();
  }
  const LateHeader late = find_late_header(text, *dialect);
  bool has_header = false;
  std::int64_t joined = 0;
  const std::int64_t unclosed = parse_rows(text, *dialect, [&](const Row& row, std::int64_t line) {
    if (row.size() > kMostColumns)
      file.refuse(fmt::format("has over {} columns on line {}. Give it as a .txt file.", kMostColumns, line));
    writer.locate(line);
    const std::size_t width = filled_width(row);
    if (joined == 0 && swallows_rows(row, *dialect)) joined = line;
    if (line == late.groups_line) return;
    if (!has_header && line >= late.line && 2 * width > dialect->width) {
      has_header = true;
      // R writes no heading for a first column of row names.
      if (row.size() < dialect->width)
        file.warn(
            fmt::format("has {} headings on line {} for {} columns. If the first column has none, start that "
                        "line with a separator.",
                        row.size(), line, dialect->width));
    }
    if (has_header) return writer.row(line == late.line ? late.names : row);
    writer.paragraph();
    for (std::size_t i = 0; i < width; ++i) writer.text(i > 0 ? dialect->separator + (' ' + row[i]) : row[i]);
  });
  if (unclosed > 0)
    file.refuse(fmt::format("has a quote on line {} that is never closed. Mend that line.", unclosed));
  if (joined > 0)
    file.warn(fmt::format(
        "has a cell on line {} that seems to hold other rows. If a quote is stray there, mend it.", joined));
  return writer.finish();
}

}  // namespace longreach::documents
