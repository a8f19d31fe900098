#include "documents/office/blocks.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "documents/notation.h"
#include "documents/office/unpacker.h"
#include "documents/strings.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

// Word allows 63, and Writer and PowerPoint not many more.
constexpr std::size_t kMaxTableColumns = 1024;
constexpr std::size_t kMaxHeaderBytes = 512;

std::string_view character_at(std::string_view characters, int index) {
  for (; index > 0; --index) take_character(characters);
  return take_character(characters).bytes;
}

std::string chinese_numeral(int number, std::string_view digits, std::string_view units) {
  std::string text;
  bool gap = false;
  for (int place = 3, unit = 1000; place >= 0; --place, unit /= 10) {
    const int digit = number / unit % 10;
    if (digit != 0) {
      if (gap) text += "零";
      if (number / 10 != 1 || place != 1) text += character_at(digits, digit - 1);
      if (place > 0) text += character_at(units, place - 1);
    }
    gap = digit == 0 && !text.empty();
  }
  return text;
}

}  // namespace

void Runs::add(std::string_view text, Script script) {
  if (text.empty()) return;
  if (script != script_) {
    const bool shifted = !shifted_.empty();
    end_script();
    if (shifted && script == Script::kNormal && is_digit(text[0]) && is_digit(text_.back())) text_ += ' ';
    script_ = script;
  }
  (script == Script::kNormal ? text_ : shifted_) += text;
}

void Runs::end_script() {
  const std::string all = std::exchange(shifted_, {});
  const std::string_view words = trim(all);
  if (script_ == Script::kStruck && !words.empty()) {
    text_ += std::string(all).replace(words.data() - all.data(), words.size(), struck_out(words));
    return;
  }
  const bool after_digit = !text_.empty() && is_digit(text_.back());
  const bool ordinal = after_digit && (words == "st" || words == "nd" || words == "rd" || words == "th");
  const bool mark = words == "®" || words == "™" || words == "°" || words == "*" || words.starts_with('[');
  if (words.empty() || ordinal || mark || (script_ == Script::kSub && !after_digit)) {
    text_ += all;
    return;
  }
  text_ += (script_ == Script::kSuper ? '^' : '_') + grouped(words) + (all.ends_with(words) ? "" : " ");
}

std::string Runs::take() {
  end_script();
  return std::exchange(text_, {});
}

void Blocks::add(Block block) {
  bytes_ += sizeof(Block) + block.text.size() + block.marker.size();
  for (const std::string& cell : block.cells) bytes_ += sizeof(std::string) + cell.size();
  check_memory(*file_, 2 * bytes_);
  blocks_.push_back(std::move(block));
}

void Blocks::move_to(Blocks& other) {
  for (Block& block : std::exchange(blocks_, {})) other.add(std::move(block));
  bytes_ = 0;
}

void Blocks::write(Writer& writer) {
  for (const Block& block : std::exchange(blocks_, {})) {
    if (!block.cells.empty()) {
      writer.row(block.cells);
      continue;
    }
    std::string_view text = trim(block.text);
    if (text.empty()) {
      writer.paragraph();
      continue;
    }
    if (block.heading > 0) {
      writer.heading(block.heading);
      writer.text(block.marker == "-" ? block.text : block.marker + ' ' + block.text);
      continue;
    }
    if (!block.marker.empty()) {
      writer.item(block.depth, block.marker);
    } else {
      writer.paragraph();
    }
    for (std::size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      writer.text(text.substr(0, end));
      writer.line_break();
      text.remove_prefix(end + 1);
    }
    writer.text(text);
  }
  bytes_ = 0;
}

std::string Blocks::flatten() {
  std::string line;
  bool after_row = false;
  for (const Block& block : std::exchange(blocks_, {})) {
    if (is_blank(block.text) && std::ranges::all_of(block.cells, is_blank)) continue;
    if (!line.empty()) line += after_row ? "; " : " ";
    if (!block.marker.empty()) line += block.marker + ' ';
    line += trim(block.text);
    for (const std::string& cell : block.cells)
      line.append(&cell == block.cells.data() ? "" : ", ").append(cell);
    after_row = !block.cells.empty();
  }
  bytes_ = 0;
  std::ranges::replace(line, '\n', ' ');
  return line;
}

void TableRows::add(std::string text, int columns, int rows) {
  const std::size_t column = cells_.size();
  const std::size_t end = column + std::max(columns, 1);
  if (end > kMaxTableColumns)
    file_->refuse("has a table of over 1,024 columns. Save it as a spreadsheet or as CSV.");
  check_memory(*file_, bytes_ += 2 * std::ssize(text));
  cells_.push_back(std::move(text));
  cells_.resize(end);
  rows_left_.resize(std::max(end, rows_left_.size()));
  rows_left_[column] = rows - 1;
  if (!has_header_) {
    spanned_.resize(end, true);
    spanned_[column] = false;
  }
  ++added_;
}

void TableRows::add_from_above(int columns) {
  add(cells_.size() < above_.size() ? above_[cells_.size()] : "", columns);
}

void TableRows::add_covered() {
  const std::size_t column = cells_.size();
  const bool from_above = column < above_.size() && rows_left_[column] > 0;
  add(from_above ? above_[column] : "", 1, from_above ? rows_left_[column] : 1);
  if (!has_header_) spanned_[column] = !from_above;
  --added_;
}

void TableRows::end_row(Blocks& out) {
  const bool title = std::exchange(added_, 0) == 1 && above_.empty() && cells_.size() > 1;
  bytes_ = 0;
  if (cells_.empty()) return;
  const std::vector<std::string> before = std::exchange(above_, std::exchange(cells_, {}));
  if (title) {
    out.add({above_[0]});
    spanned_.clear();
  } else if (!std::exchange(has_header_, true)) {
    holds_header_ = true;
  } else {
    Block row{.cells = above_};
    if (std::exchange(holds_header_, false) && !join_header(before, spanned_, row.cells))
      out.add({.cells = before});
    out.add(std::move(row));
  }
}

void TableRows::end_table(Blocks& out) {
  if (holds_header_) out.add({.cells = above_});
  out.add({});
  *this = TableRows(*file_);
}

bool join_header(std::span<const std::string> top, const std::vector<bool>& spanned,
                 std::vector<std::string>& below) {
  if (below.size() != top.size() || spanned.size() != top.size()) return false;
  const auto is_wide = [&](std::size_t i) { return spanned[i] || (i + 1 < top.size() && spanned[i + 1]); };
  std::size_t wide = 0;
  for (std::size_t i = 0; i < top.size(); ++i) {
    if (is_wide(i) ? is_blank(below[i]) : !is_blank(below[i]) && below[i] != top[i]) return false;
    wide += is_wide(i) ? 1 : 0;
  }
  if (wide == 0 || wide == top.size()) return false;
  if (std::ranges::any_of(top, [](const std::string& text) { return text.size() > kMaxHeaderBytes; }))
    return false;
  for (std::size_t i = 0, first = 0; i < top.size(); ++i) {
    if (!spanned[i]) first = i;
    below[i] = is_wide(i) ? top[first] + ' ' + below[i] : top[i];
  }
  return true;
}

int ListCounter::next(int level, int start) {
  std::optional<int>& number = numbers_.at(level);
  number = number ? *number + 1 : start;
  std::fill(numbers_.begin() + level + 1, numbers_.end(), std::nullopt);
  return *number;
}

void ListCounter::restart(int level, int start) { numbers_.at(level) = start - 1; }

std::string numeral(int number, std::string_view style) {
  if (number < 1 || number > 3999) return std::to_string(number);
  if (style == "a" || style == "A")
    return std::string((number - 1) / 26 + 1, static_cast<char>(style[0] + (number - 1) % 26));
  if (style == "I") return roman_numeral(number);
  if (style == "i") return lower_ascii(roman_numeral(number));
  if (style.starts_with("01")) return fmt::format("{:02}", number);
  if (style.starts_with("一")) return chinese_numeral(number, "一二三四五六七八九", "十百千");
  if (style.starts_with("壹")) return chinese_numeral(number, "壹贰叁肆伍陆柒捌玖", "拾佰仟");
  if (style.starts_with("甲") && number <= 10)
    return std::string(character_at("甲乙丙丁戊己庚辛壬癸", number - 1));
  if (style.starts_with("①") && number <= 20) return encode_utf8(0x245F + number);
  return std::to_string(number);
}

void warn_of_hidden(const File& file, int count, std::string_view kind) {
  if (count > 0)
    file.warn(fmt::format("has {} hidden {}{}, left out. Unhide what should be read.", count, kind,
                          count > 1 ? "s" : ""));
}

void warn_of_objects(const File& file) {
  file.warn("has embedded objects, such as sheets or old equations, left out. To read them, save it as PDF.");
}

std::optional<std::string> symbol_text(std::string_view font, int code) {
  if (code >= 0xF000 && code <= 0xF0FF) code -= 0xF000;
  if (code < ' ' || code > 0xFF) return std::nullopt;
  const auto among = [&](std::string_view codes) { return codes.find(static_cast<char>(code)); };
  const auto is_one_of = [&](std::string_view codes) { return among(codes) != std::string_view::npos; };
  if (font == "Symbol") {
    if (code >= 'a' && code <= 'z')
      return std::string(character_at("αβχδεφγηιϕκλμνοπθρστυϖωξψζ", code - 'a'));
    if (code >= 'A' && code <= 'Z')
      return std::string(character_at("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", code - 'A'));
    constexpr std::string_view kSigns = "\xA3\xA5\xAC\xAE\xB0\xB1\xB3\xB4\xB7\xB8\xB9\xBB\xD6\xD7\xE5";
    if (is_one_of(kSigns))
      return std::string(character_at("≤∞←→°±≥×•÷≠≈√⋅∑", static_cast<int>(among(kSigns))));
    return code < 0x7F ? encode_utf8(code) : "\uFFFD";
  }
  if (!font.starts_with("Wingdings")) return std::nullopt;
  const bool second = font.ends_with('2');
  if (is_one_of(second ? "QRST" : "x\xFD\xFE")) return std::string(check_box(true));
  if (is_one_of(second ? "*\xA3" : "opqr\xA8")) return std::string(check_box(false));
  if (is_one_of(second ? "P" : "\xFC")) return "✓";
  if (is_one_of(second ? "O" : "\xFB")) return "✗";
  return code == ' ' ? " " : "•";
}

}  // namespace longreach::documents
