#include "documents/pdf/lines.h"

#include <utf8proc.h>

#include <cmath>
#include <map>

#include "documents/notation.h"
#include "documents/unicode.h"

namespace longreach::documents::pdf {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool is_made_of(std::string_view text, std::string_view bytes) {
  return !text.empty() && text.find_first_not_of(bytes) == std::string_view::npos;
}

// Drops text that was drawn twice to look bold, and the dots that lead to a number.
void drop_ornaments(std::vector<Word>& words) {
  std::vector<Word> kept;
  for (auto word = words.begin(); word != words.end();) {
    std::size_t dots = 0;
    auto end = word;
    for (; end != words.end() && is_made_of(end->text, ".") && !end->monospace; ++end)
      dots += end->text.size();
    if (dots > 3 && !kept.empty()) {
      // An entry of a table of contents stays one phrase.
      if (words.end() - end == 1) {
        Word leader = *word;
        leader.text = kLeader;
        leader.left = kept.back().right;
        leader.right = end->left;
        leader.spaced = end->spaced = true;
        kept.push_back(std::move(leader));
      }
      word = end;
      continue;
    }
    for (end = std::max(end, word + 1); word != end; ++word) {
      if (kept.empty() || kept.back().text != word->text ||
          word->left - kept.back().left > std::min(0.15F * word->size, (word->right - word->left) / 2))
        kept.push_back(std::move(*word));
    }
  }
  words = std::move(kept);
}

bool has_space_between(const Word& left, const Word& right) {
  const float gap = (right.left - left.right) / std::max(left.size, right.size);
  if (is_unspaced(last_code(left.text)) && is_unspaced(first_code(right.text))) return gap > 0.7F;
  return gap > 0.13F || gap < -0.5F || right.spaced;
}

// A power follows a short number, a variable, a unit or a bracket. Anything else has a note's mark.
std::string superscript(std::string_view before, const std::string& raised) {
  if (is_among(raised, " st nd rd th er re ème ® ™ © ° ′ + ")) return raised;
  if (raised.starts_with('[') || raised.starts_with('(')) return before.empty() ? raised : ' ' + raised;
  const std::string_view base = before.substr(before.find_last_of(' ') + 1);
  std::string_view factor = base.substr(base.find_last_of("/*()=+-^") + 1);
  for (const std::string_view sign : {"×", "·", "−", "x1"}) {
    if (const auto at = factor.rfind(sign); at != std::string_view::npos)
      factor.remove_prefix(at + (sign == "x1" ? 1 : sign.size()));
  }
  const std::string_view unit =
      factor.substr(std::min(factor.find_first_not_of("0123456789.,"), factor.size()));
  const bool mark = is_among(raised, " * ** *** † ‡ § ") || raised.find(',') != std::string::npos;
  const bool power = raised.starts_with('-') || raised.starts_with("−") || base.ends_with(')') ||
                     (factor.size() <= 2 && is_made_of(factor, kDigits)) ||
                     (unit.size() <= 2 && is_letter(first_code(unit)) && is_letter(last_code(unit)));
  if (power && !mark) return '^' + grouped(raised);
  return (before.empty() ? "[" : " [") + raised + ']';
}

// Words of Arabic or Hebrew are read from the right, but for runs of other words among them.
std::string right_to_left_text(Words words) {
  const auto reversed = [](const Word* word) { return is_right_to_left(first_code(word->text)); };
  std::vector<const Word*> order;
  for (const Word& word : words) order.push_back(&word);
  const bool mostly = 2 * std::ranges::count_if(order, reversed) >= std::ssize(order);
  if (mostly) std::ranges::reverse(order);
  for (auto run = order.begin(); run != order.end();) {
    const auto end =
        std::find_if(run, order.end(), [&](const Word* word) { return reversed(word) == mostly; });
    std::reverse(run, end);
    run = end == order.end() ? end : end + 1;
  }
  std::string text = order[0]->text;
  for (std::size_t i = 1; i < order.size(); ++i) {
    const auto [left, right] = std::minmax(order[i - 1], order[i]);
    text.append(has_space_between(*left, *right) ? " " : "").append(order[i]->text);
  }
  return text;
}

}  // namespace

std::vector<Line> group_lines(std::vector<Word> words) {
  std::ranges::stable_sort(words, {}, &Word::baseline);
  std::vector<Line> lines;
  for (Word& word : words) {
    const bool alone = lines.empty() || word.table >= 0 || lines.back().words[0].table >= 0;
    if (alone ||
        word.baseline - lines.back().baseline > std::min(0.5F * std::max(word.size, lines.back().size),
                                                         0.9F * std::min(word.size, lines.back().size)))
      lines.emplace_back();
    Line& line = lines.back();
    if (word.size > 1.1F * line.size) {
      line.baseline = word.baseline;
      line.size = word.size;
    }
    line.words.push_back(std::move(word));
  }
  for (Line& line : lines) {
    std::ranges::stable_sort(line.words, {}, &Word::left);
    drop_ornaments(line.words);
    line.size = usual_size(line.words);
    line.baseline = std::ranges::min_element(line.words, {}, [&](const Word& word) {
                      return std::abs(word.size - line.size);
                    })->baseline;
  }
  return lines;
}

std::vector<Words> phrases_of(const Line& line, float least_gap) {
  const Words words = line.words;
  std::vector<Words> phrases;
  std::size_t start = 0;
  for (std::size_t i = 1; i <= words.size(); ++i) {
    if (i < words.size()) {
      const Word& before = words[i - 1];
      const float gap = (words[i].left - before.right) / std::max(line.size, before.size);
      const bool marker = i == 1 && (is_bullet(before.text) || is_item_number(before.text));
      const bool sentence =
          before.text.ends_with('.') || before.text.ends_with(',') ||
          std::u32string_view(U"。，、；：）").find(last_code(before.text)) != std::u32string_view::npos;
      const float space = before.monospace && words[i].monospace ? 0.85F : least_gap + (sentence ? 0.3F : 0);
      // Accounts set the currency's sign at the left of its cell.
      const bool sign = i == start + 1 && is_among(before.text, " $ € £ ¥ ") && is_number(words[i].text);
      if (gap < (sign ? 8 : marker ? 2.5F : space)) continue;
    }
    phrases.push_back(words.subspan(start, i - start));
    start = i;
  }
  return phrases;
}

std::string text_of(Words words) {
  if (std::ranges::any_of(words, [](const Word& word) { return is_right_to_left(first_code(word.text)); }))
    return right_to_left_text(words);
  std::string text;
  const Word* base = words.size() > 1 && words[0].size < words[1].size ? &words[1] : words.data();
  for (std::size_t i = 0; i < words.size(); ++i) {
    const Word& word = words[i];
    const auto rise = [&](const Word& other) {
      return other.size < 0.9F * base->size && !other.recognised
                 ? (base->baseline - other.baseline) / base->size
                 : 0;
    };
    const bool spaced = i > 0 && has_space_between(words[i - 1], word);
    if (rise(word) > 0.18F && !is_bullet(word.text) &&
        (i == 0 || word.left - words[i - 1].right < word.size)) {
      std::string raised = word.text;
      while (i + 1 < words.size() && rise(words[i + 1]) > 0.18F &&
             words[i + 1].left - words[i].right < word.size)
        raised += words[++i].text;
      const std::size_t tail = std::min<std::size_t>(text.size(), 32);
      const bool leads = text.empty();
      text += superscript(std::string_view(text).substr(text.size() - tail), raised);
      if (leads && i + 1 < words.size() && !has_space_between(words[i], words[i + 1])) text += ' ';
      continue;
    }
    const bool lowered = rise(word) < -0.08F;
    if (lowered && !spaced && i > 0 && rise(words[i - 1]) >= -0.08F) {
      // An index such as "m+1" would read as a sum.
      std::string index = word.text;
      std::size_t end = i + 1;
      for (; end < words.size() && rise(words[end]) < -0.08F &&
             words[end].left - words[end - 1].right < word.size;
           ++end)
        index += words[end].text;
      if (index.find('+', 1) != std::string::npos || index.find("−", 1) != std::string::npos) {
        text += '_' + grouped(index);
        i = end - 1;
        continue;
      }
    }
    if (spaced) {
      text += ' ';
    } else if (is_digit(last_code(text)) && is_digit(first_code(word.text))) {
      text += lowered ? "_" : i > 0 && rise(words[i - 1]) != 0 ? " " : "";
    }
    text += word.text;
    if (!lowered) base = &word;
  }
  return text;
}

void join_line(std::string& text, std::string_view line) {
  const std::int32_t last = last_code(text);
  const std::int32_t next = first_code(line);
  if (last == 0 || next == 0) {
    text += line;
    return;
  }
  bool space = !is_unspaced(last) || !is_unspaced(next);
  if (last == '-' || last == 0x2013 || last == 0x2014 || last == 0x2212) {
    const std::string_view stem = std::string_view(text).substr(0, text.size() - (last == '-' ? 1 : 3));
    if (stem.empty() || stem.ends_with(' ')) {
      // A sign, unless it stands between two numbers.
      space = !is_digit(next) || (last != '-' && last != 0x2212) ||
              (stem.size() > 1 && is_digit(stem[stem.size() - 2]));
    } else {
      space = last == '-' && is_among(line.substr(0, line.find(' ')), " and or und oder bzw. ");
      if (!space && last == '-' && is_letter(last_code(stem)) && is_letter(next)) text.back() = kBreakHyphen;
    }
  }
  text.append(space ? " " : "").append(line);
}

float usual_size(Words words) {
  std::map<float, std::size_t> bytes;
  std::size_t total = 0;
  for (const Word& word : words) {
    bytes[word.size] += word.text.size();
    total += word.text.size();
  }
  std::size_t seen = 0;
  for (const auto& [size, count] : bytes) {
    if (2 * (seen += count) > total) return size;
  }
  return words.empty() ? 0 : words[0].size;
}

bool is_bold(Words words) { return std::ranges::all_of(words, &Word::bold); }

bool is_monospace(Words words) { return std::ranges::all_of(words, &Word::monospace); }

std::int32_t first_code(std::string_view text) {
  return text.empty() ? 0 : std::max(take_character(text).code, 0);
}

std::int32_t last_code(std::string_view text) {
  if (text.empty()) return 0;
  std::size_t start = text.size() - 1;
  while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
  return first_code(text.substr(start));
}

bool is_unspaced(std::int32_t code) {
  return (code >= 0x2E80 && code <= 0x30FF) || (code >= 0x3400 && code <= 0x9FFF) ||
         (code >= 0xF900 && code <= 0xFAFF) || (code >= 0xFF00 && code <= 0xFF9F) ||
         (code >= 0x20000 && code <= 0x323AF);
}

bool is_right_to_left(std::int32_t code) {
  if (code < 0x590) return false;
  const auto direction = utf8proc_get_property(code)->bidi_class;
  return direction == UTF8PROC_BIDI_CLASS_R || direction == UTF8PROC_BIDI_CLASS_AL;
}

bool is_letter(std::int32_t code) {
  return is_lower(code) || utf8proc_category(code) == UTF8PROC_CATEGORY_LU;
}

bool is_lower(std::int32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }

bool is_number(std::string_view text) {
  int digits = 0;
  int letters = 0;
  while (!text.empty()) {
    const std::int32_t code = take_character(text).code;
    digits += is_digit(code);
    letters += is_letter(code) || is_unspaced(code);
  }
  return digits > 0 && letters <= std::min(digits, 3);
}

bool is_bullet(std::string_view word) { return is_among(word, " • ◦ ▪ ▫ ‣ ● ○ ■ ∙ · ⁃ ➢ ► - – * ∗ "); }

bool is_item_number(std::string_view word) {
  if (word.size() > 6 || (!word.ends_with('.') && !word.ends_with(')'))) return false;
  word.remove_suffix(1);
  if (word.starts_with('(')) word.remove_prefix(1);
  return (word.size() <= 3 && is_made_of(word, kDigits)) || (word.size() == 1 && is_lower(word[0] & 0x7F)) ||
         is_made_of(word, "ivx");
}

}  // namespace longreach::documents::pdf
