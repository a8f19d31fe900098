#include "tools/eval/grid.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace longreach::tools {
namespace {

constexpr const char* kHeadings[] = {"0-20%", "20-40%",  "40-60%", "60-80%", "80-100%", "all",
                                     "found", "trusted", "dense",  "BM25",   "RAG"};

std::vector<Mean> cells_of(const GridRow& row) {
  std::vector<Mean> cells(row.by_depth.begin(), row.by_depth.end());
  cells.insert(cells.end(), {row.all, row.found, row.trusted, row.dense, row.bm25, row.retrieval});
  return cells;
}

std::string length_text(std::int64_t tokens) {
  if (tokens == 0) return "any";
  if (tokens % (1 << 20) == 0) return fmt::format("{}M", tokens >> 20);
  return tokens % 1024 == 0 ? fmt::format("{}K", tokens >> 10) : std::to_string(tokens);
}

std::string cell_text(const Mean& mean) {
  return mean.count > 0 ? fmt::format("{:.0f}", *mean.percent()) : "-";
}

// From orange through near white to blue, which most eyes tell apart, and on which black can be read.
std::string colour_of(const Mean& mean) {
  if (mean.count == 0) return "none";
  const double score = *mean.percent() / 100;
  return fmt::format("hsl({},80%,{:.0f}%)", score < 0.5 ? 25 : 205, 95 - 60 * std::abs(score - 0.5));
}

}  // namespace

void GridRow::add(const Trial& trial, const Grade& grade) {
  if (trial.method == kDenseMethod) return dense.add(grade.score);
  if (trial.method != kOurMethod) {
    if (grade.found) (trial.method == kBm25Method ? bm25_found : retrieval_found).add(*grade.found);
    return (trial.method == kBm25Method ? bm25 : retrieval).add(grade.score);
  }
  if (grade.doubtful && grade.score == 0) warned.add(*grade.doubtful ? 1 : 0);
  all.add(grade.score);
  if (grade.found) found.add(*grade.found);
  if (grade.doubtful && grade.score == 1) trusted.add(*grade.doubtful ? 0 : 1);
  if (grade.depth)
    by_depth[static_cast<int>(std::clamp(*grade.depth * kDepths, 0.0, kDepths - 1.0))].add(grade.score);
}

std::string markdown_head() {
  std::string head = fmt::format("| {:<20} | {:>7} | {:>5} |", "task", "length", "asked");
  std::string rule = fmt::format("|{:-<22}|{:->9}|{:->7}|", "", ":", ":");
  for (const char* heading : kHeadings) {
    head += fmt::format(" {:>7} |", heading);
    rule += fmt::format("{:->9}|", ":");
  }
  return fmt::format("{}\n{}\n", head, rule);
}

std::string to_markdown(const GridRow& row) {
  std::string line =
      fmt::format("| {:<20} | {:>7} | {:>5} |", row.task, length_text(row.length), row.all.count);
  for (const Mean& cell : cells_of(row)) line += fmt::format(" {:>7} |", cell_text(cell));
  return line + '\n';
}

std::string to_svg(std::span<const GridRow> rows) {
  constexpr int kLabel = 170;
  constexpr int kWidth = 64;
  constexpr int kHeight = 26;
  // The totals stand a little apart from the depths.
  const auto left_of = [](int column) {
    return kLabel + column * kWidth + (column >= GridRow::kDepths ? 12 : 0);
  };
  const auto text = [](int x, int line, std::string_view anchor, std::string_view words) {
    return fmt::format(R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)"
                       "\n",
                       x, line * kHeight + 18, anchor, words);
  };
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" font-size="13">)"
      "\n"
      R"(<rect width="100%" height="100%" fill="white"/>)"
      "\n",
      left_of(std::size(kHeadings)) + 8, (rows.size() + 2) * kHeight + 8);
  svg += text(left_of(2) + kWidth / 2, 0, "middle", "Score in percent, by depth in the text");
  for (int column = 0; const char* heading : kHeadings)
    svg += text(left_of(column++) + kWidth / 2, 1, "middle", heading);
  for (int line = 2; const GridRow& row : rows) {
    svg += text(kLabel - 10, line, "end",
                row.length > 0 ? fmt::format("{} at {}", row.task, length_text(row.length)) : row.task);
    for (int column = 0; const Mean& cell : cells_of(row)) {
      svg += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}" stroke="white"/>)",
                         left_of(column), line * kHeight, kWidth, kHeight, colour_of(cell));
      svg += text(left_of(column++) + kWidth / 2, line, "middle", cell_text(cell));
    }
    ++line;
  }
  return svg + "</svg>\n";
}

Json to_json(const GridRow& row) {
  std::vector<Json> depths;
  depths.reserve(row.by_depth.size());
  for (const Mean& mean : row.by_depth) depths.emplace_back(mean.percent());
  return Json::object({{"task", row.task},
                       {"length", row.length},
                       {"asked", row.all.count},
                       {"score", row.all.percent()},
                       {"by_depth", Json::array(depths)},
                       {"found", row.found.percent()},
                       {"trusted", row.trusted.percent()},
                       {"dense", row.dense.percent()},
                       {"bm25", row.bm25.percent()},
                       {"retrieval", row.retrieval.percent()},
                       {"warned", row.warned.percent()},
                       {"bm25_found", row.bm25_found.percent()},
                       {"retrieval_found", row.retrieval_found.percent()}});
}

}  // namespace longreach::tools
