#include "documents/writer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "documents/unicode.h"

namespace longreach::documents {
namespace {

constexpr std::string_view kWhiteSpace{" \t\n\r\f\v\0", 7};
constexpr int kDeepestIndent = 8;

void append_cell(std::string& line, std::string_view cell) {
  line += ' ';
  for (const char c : trim(cell)) {
    if (c == '|') line += '\\';
    if (kWhiteSpace.find(c) == std::string_view::npos) {
      line += c;
    } else if (line.back() != ' ') {
      line += ' ';
    }
  }
  line += " |";
}

}  // namespace

void Writer::locate(std::int64_t line, std::optional<std::int64_t> page) { wanted_ = {0, line, page}; }

void Writer::start_block(Gap gap) {
  gap_ = std::max(gap_, std::exchange(columns_, 0) > 0 ? kParagraph : gap);
}

void Writer::paragraph() {
  start_block(kParagraph);
  marker_.clear();
}

void Writer::heading(int level) {
  start_block(kParagraph);
  marker_ = std::string(std::clamp(level, 1, 6), '#') + ' ';
}

void Writer::item(int depth, std::string_view marker) {
  if (in_list_) gap_ = kLine;
  start_block(in_list_ ? kLine : kParagraph);
  marker_ = std::string(2 * std::clamp(depth, 0, kDeepestIndent), ' ').append(marker) + ' ';
}

void Writer::line_break() { start_block(kLine); }

void Writer::text(std::string_view words) {
  while (!words.empty()) {
    const std::size_t length = std::min(words.find_first_of(kWhiteSpace), words.size());
    if (length > 0) {
      if (columns_ > 0) start_block(kParagraph);
      append(words.substr(0, length));
    }
    if (length < words.size()) gap_ = std::max(gap_, kSpace);
    words.remove_prefix(std::min(length + 1, words.size()));
  }
}

void Writer::verbatim(std::string_view lines) {
  if (columns_ > 0) start_block(kParagraph);
  if (gap_ >= kLine || empty()) lines.remove_prefix(std::min(lines.find_first_not_of('\n'), lines.size()));
  if (!lines.empty()) append(lines);
}

void Writer::row(std::span<const std::string> cells) {
  if (std::ranges::all_of(cells, is_blank)) return;
  std::string line = "|";
  for (std::size_t i = 0; i < std::max(cells.size(), columns_); ++i)
    append_cell(line, i < cells.size() ? cells[i] : "");
  gap_ = columns_ == 0 ? kParagraph : kLine;
  marker_.clear();
  if (columns_ == 0) {
    columns_ = cells.size();
    line += "\n|";
    for (std::size_t i = 0; i < columns_; ++i) line += "---|";
  }
  append(line);
}

void Writer::append(std::string_view piece) {
  std::string& all = document_.text;
  if (gap_ >= kLine) {
    for (; all.ends_with('\n'); --reached_.line) all.pop_back();
  }
  if (!marker_.empty() || gap_ == kParagraph) in_list_ = !marker_.empty() && !marker_.starts_with('#');
  if (!all.empty()) {
    all += std::array{"", " ", "\n", "\n\n"}[gap_];
    reached_.line += std::max(gap_ - kSpace, 0);
  }
  if (const auto wanted = std::exchange(wanted_, {});
      wanted && (wanted->line != reached_.line || wanted->page != reached_.page))
    document_.landmarks.push_back(reached_ = {std::ssize(all), wanted->line, wanted->page});
  file_.check_text(size() + std::ssize(piece));
  all.append(marker_).append(piece);
  reached_.line += std::ranges::count(piece, '\n');
  marker_.clear();
  gap_ = kNone;
  if (++appends_ % 1024 == 0) file_.options.poll();
}

std::int64_t Writer::size() const {
  return std::ssize(document_.text) + kLandmarkAsBytes * std::ssize(document_.landmarks);
}

Document Writer::finish() {
  file_.count_text(size());
  document_.name = file_.name;
  return std::move(document_);
}

}  // namespace longreach::documents
