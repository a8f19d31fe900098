#include "documents/pdf/blocks.h"

#include <array>
#include <cmath>

#include "documents/pdf/columns.h"
#include "documents/pdf/tables.h"

namespace longreach::documents::pdf {
namespace {

bool ends_sentence(std::string_view text) {
  return std::u32string_view(U".:!?。：！？").find(last_code(text)) != std::u32string_view::npos;
}

bool is_broken(std::string_view text) {
  return text.size() > 1 && text.ends_with('-') && !text.ends_with("--");
}

bool is_entry(const Line& line) { return line.words.size() > 2 && line.words.end()[-2].text == kLeader; }

// A listing's comments may be set in the text's font.
bool is_code(const Line& line) {
  const auto end = std::ranges::find_if(
      line.words, [](const Word& word) { return !word.monospace || is_among(word.text, " # ## // /* "); });
  return is_monospace(line.words) || (end->monospace && end != line.words.begin());
}

// Displayed equations are aligned too. Unlike a header, the first is numbered or has no words.
bool is_formula(const Table& table) {
  const auto relates = [](const std::string& row) {
    return std::ranges::any_of(std::array{"=", "≤", "≥", "≈", "≡"},
                               [&](const char* sign) { return row.find(sign) != std::string::npos; });
  };
  const std::string& first = table.rows[0];
  if (!relates(first)) return false;
  const std::string_view last = std::string_view(first).substr(first.rfind('\t') + 1);
  if (last.starts_with('(') && last.ends_with(')') && is_number(last)) return true;
  const bool has_word =
      !std::ranges::search_n(first, 4, true, {}, [](char c) { return c >= 'a' && c <= 'z'; }).empty();
  return !has_word && 2 * std::ranges::count_if(table.rows, relates) > std::ssize(table.rows);
}

// With the spaces that keep its words in place.
std::string code_of(const Line& line, float margin) {
  constexpr long kWidestGap = 80;
  std::string text;
  float end = margin;
  for (const Word& word : line.words) {
    const float gap = (word.left - end) / word.size;
    // Typewriter fonts are from 0.5 to 0.6 em wide.
    const float pitch = std::clamp((word.right - word.left) / word.size / word.text.size(), 0.5F, 0.6F);
    const long spaces = word.monospace ? std::lround(gap / pitch) : gap > 0.13F;
    text.append(std::clamp<long>(spaces, word.spaced && !text.empty(), kWidestGap), ' ').append(word.text);
    end = word.right;
  }
  return text;
}

// Makes blocks of the lines of one column.
class Flow {
 public:
  Flow(std::span<const Line> lines, Page& page, std::vector<Block>& blocks)
      : lines_(lines), page_(page), blocks_(blocks) {
    std::vector<float> rights;
    std::vector<float> pitches;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      left_ = std::min(left_, lines[i].left());
      if (is_code(lines[i])) code_left_ = std::min(code_left_, lines[i].left());
      rights.push_back(lines[i].right());
      const float pitch = i > 0 ? (lines[i].baseline - lines[i - 1].baseline) / lines[i].size : 0;
      if (pitch > 0.9F && pitch < 2.6F) pitches.push_back(pitch);
    }
    right_ = quantile(rights, 0.9);
    pitch_ = std::max(quantile(pitches, 0.2), 1.15F);
  }

  void run(const File& file) {
    for (std::size_t i = 0; i < lines_.size();) {
      file.options.poll();
      if (const int table = lines_[i].words[0].table; table >= 0) {
        add_table(std::move(page_.tables[table]));
        ++i;
        continue;
      }
      auto [table, count] = find_aligned_table(lines_.subspan(i), page_.horizontal);
      const std::span<const Line> taken = lines_.subspan(i, count);
      i += count;
      if (!table || is_listing(*table, taken) ||
          2 * std::ranges::count_if(taken, is_entry) > std::ssize(taken)) {
        for (const Line& line : taken) add_line(line);
      } else if (is_formula(*table)) {
        add_formula(taken);
      } else if (!add_labelled_values(*table)) {
        add_table(std::move(*table));
      }
    }
  }

 private:
  // Aligned code is no table, but a typewritten statement is.
  static bool is_listing(const Table& table, std::span<const Line> lines) {
    if (!std::ranges::all_of(lines, is_code)) return false;
    return table.lefts.size() < 3 || table.rows.size() < 3 ||
           table.rows[0].find_first_of("0123456789#$=(/<>") != std::string::npos;
  }

  // The lines of a form have no header.
  bool add_labelled_values(const Table& table) {
    const auto is_labelled = [](std::string_view row) {
      const std::int32_t end = last_code(row.substr(0, row.find('\t')));
      return end == ':' || end == U'：';
    };
    if (!std::ranges::all_of(table.rows, is_labelled)) return false;
    for (std::string row : table.rows) {
      std::ranges::replace(row, '\t', ' ');
      blocks_.push_back({.text = std::move(row)});
    }
    last_ = nullptr;
    return true;
  }

  void add_formula(std::span<const Line> lines) {
    std::string& text = blocks_.emplace_back().text;
    for (const Line& line : lines) text.append(text.empty() ? "" : "\n").append(text_of(line.words));
    last_ = nullptr;
  }

  void add_table(Table table) {
    blocks_.push_back({.kind = Block::kTable, .table = std::move(table)});
    last_ = nullptr;
  }

  // Whether the line above ended because the next word did not fit.
  bool wraps(const Line& line) const {
    if (is_entry(*last_)) return false;
    const Word& first = line.words[0];
    const float needed = is_unspaced(first_code(first.text)) ? 0 : first.right - first.left;
    return last_->right() + needed + 2.5F * line.size > right_ && last_->right() - left_ > 8 * line.size;
  }

  bool is_near(const Line& line) const {
    if (last_ == nullptr || std::abs(line.size - last_->size) > 0.12F * line.size) return false;
    const bool runs_on =
        is_lower(first_code(line.words[0].text)) && !ends_sentence(last_->words.back().text) && wraps(line);
    return line.baseline - last_->baseline < std::max(1.22F * pitch_, runs_on ? 1.8F : 0) * line.size;
  }

  void add_line(const Line& line) {
    const bool near = is_near(line);
    const Block::Kind kind = last_ != nullptr ? blocks_.back().kind : Block::kTable;
    const bool in_sentence =
        near && kind != Block::kCode && wraps(line) && !ends_sentence(blocks_.back().text);
    const std::string& first = line.words[0].text;
    const bool marked = line.words.size() > 1 && (is_bullet(first) || is_item_number(first)) &&
                        line.words[1].left - line.words[0].right > 0.15F * line.size;
    // A wrapped line may start with a dash or a number too.
    const bool item = marked && (!in_sentence || (is_bullet(first) && first != "-" && first != "–") ||
                                 (kind == Block::kItem && line.left() < indents_.back() + line.size / 2));
    const bool bold = is_bold(line.words);
    if (is_code(line) && !in_sentence) {
      if (kind == Block::kCode) {
        blocks_.back().text += (near ? "\n" : "\n\n") + code_of(line, code_left_);
      } else {
        blocks_.push_back({.kind = Block::kCode, .text = code_of(line, code_left_)});
      }
    } else if (item) {
      while (!indents_.empty() && indents_.back() > line.left() - line.size) indents_.pop_back();
      blocks_.push_back({.kind = Block::kItem,
                         .text = text_of(Words(line.words).subspan(1)),
                         .marker = is_bullet(first) ? "-" : first,
                         .depth = static_cast<int>(indents_.size()),
                         .size = line.size,
                         .bold = bold});
      indents_.push_back(line.left());
    } else if (near && kind != Block::kCode && goes_on(line, bold)) {
      Block& block = blocks_.back();
      const bool divided =
          phrases_of(*last_).size() > 1 && phrases_of(line).size() > 1 && !is_lower(first_code(first));
      if (is_broken(block.text) ||
          (wraps(line) && !divided && (!ends_sentence(block.text) || last_->right() > right_ - line.size)) ||
          (is_lower(first_code(first)) && !is_entry(*last_) && !ends_sentence(block.text) &&
           last_->right() - left_ > 0.6F * (right_ - left_))) {
        join_line(block.text, text_of(line.words));
      } else {
        block.text += '\n' + text_of(line.words);
      }
      block.bold &= bold;
      ++block.lines;
    } else {
      if (!indents_.empty() && line.left() < indents_[0] + line.size / 2) indents_.clear();
      blocks_.push_back({.text = text_of(line.words), .size = line.size, .bold = bold});
    }
    last_ = &line;
  }

  bool goes_on(const Line& line, bool bold) const {
    const Block& block = blocks_.back();
    if (is_broken(block.text) || (wraps(line) && !ends_sentence(block.text) && !block.bold)) return true;
    if (block.bold != bold) return false;
    if (block.kind == Block::kItem) return line.left() > indents_.back() + line.size / 2;
    return !ends_sentence(block.text) || line.left() < last_->left() + 0.8F * line.size;
  }

  std::span<const Line> lines_;
  Page& page_;
  std::vector<Block>& blocks_;
  const Line* last_ = nullptr;  // Of the last block, if that may go on.
  std::vector<float> indents_;  // Of the lists that are open.
  float left_ = 1e9;
  float right_ = 0;
  float code_left_ = 1e9;
  float pitch_ = 0;  // In ems.
};

// A sentence may run on into the next column.
void join_across(std::vector<Block>& blocks, std::size_t start) {
  if (start == 0 || start == blocks.size()) return;
  Block& before = blocks[start - 1];
  const Block& after = blocks[start];
  const std::int32_t next = first_code(after.text);
  if (before.kind > Block::kItem || after.kind != Block::kParagraph || ends_sentence(before.text) ||
      std::abs(before.size - after.size) > 0.1F * after.size ||
      !(is_lower(next) || is_unspaced(next) || is_broken(before.text)))
    return;
  join_line(before.text, after.text);
  before.lines += after.lines;
  blocks.erase(blocks.begin() + static_cast<std::ptrdiff_t>(start));
}

}  // namespace

std::vector<Block> lay_out(const File& file, Page page) {
  std::ranges::stable_sort(page.words, {}, &Word::order);
  Block sideways;
  for (const Word& word : page.words) {
    if (word.sideways) join_line(sideways.text, word.text);
  }
  std::erase_if(page.words, [](const Word& word) { return word.sideways; });
  std::vector<Block> blocks;
  for (const std::vector<Line>& lines : split_columns(file, std::move(page.words))) {
    const std::size_t start = blocks.size();
    Flow(lines, page, blocks).run(file);
    join_across(blocks, start);
  }
  if (!sideways.text.empty()) blocks.push_back(std::move(sideways));
  return blocks;
}

}  // namespace longreach::documents::pdf
