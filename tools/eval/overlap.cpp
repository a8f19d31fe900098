#include "tools/eval/overlap.h"

#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using Words = std::vector<std::string>;

std::u32string codes_of(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) codes += static_cast<char32_t>(take_character(text).code);
  return codes;
}

bool is_space(char32_t code) {
  const int kind = utf8proc_get_property(static_cast<utf8proc_int32_t>(code))->bidi_class;
  return kind == UTF8PROC_BIDI_CLASS_WS || kind == UTF8PROC_BIDI_CLASS_B || kind == UTF8PROC_BIDI_CLASS_S ||
         utf8proc_category(static_cast<utf8proc_int32_t>(code)) == UTF8PROC_CATEGORY_ZS;
}

std::string lower_without_ascii_marks(std::string_view text) {
  std::string kept;
  for (const char32_t code : codes_of(text)) {
    if (code < 128 && std::ispunct(static_cast<int>(code)) != 0) continue;
    utf8proc_uint8_t bytes[4];
    kept.append(bytes,
                bytes + utf8proc_encode_char(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)), bytes));
  }
  return kept;
}

std::set<std::u32string> stems_of(std::string_view text) {
  static const Words common = words_of(
      "a an and are at be by for from he her him his in is it its of on or she that the their them they to "
      "was were with");
  std::set<std::u32string> stems;
  std::u32string word;
  const auto end_word = [&] {
    const auto is_word = [&](const std::string& other) { return codes_of(other) == word; };
    if (!word.empty() && std::ranges::none_of(common, is_word)) stems.insert(word.substr(0, 5));
    word.clear();
  };
  for (const char32_t code : codes_of(text)) {
    const auto value = static_cast<utf8proc_int32_t>(code);
    const char kind = *utf8proc_category_string(value);
    const bool han = 0x4E00 <= code && code <= 0x9FFF;
    if (han || (kind != 'L' && kind != 'N' && code != '_')) {
      end_word();
      if (han) stems.emplace(1, code);
    } else {
      word += static_cast<char32_t>(utf8proc_tolower(value));
    }
  }
  end_word();
  return stems;
}

double f1(std::size_t common, std::size_t predicted, std::size_t expected) {
  return common == 0 ? 0 : 2.0 * static_cast<double>(common) / static_cast<double>(predicted + expected);
}

template <class Items>
double f1(Items predicted, Items expected) {
  std::ranges::sort(predicted);
  std::ranges::sort(expected);
  Items common;
  std::ranges::set_intersection(predicted, expected, std::back_inserter(common));
  return f1(common.size(), predicted.size(), expected.size());
}

// The places in `reference` of a longest common subsequence. The two packages break ties in opposite ways.
std::vector<std::size_t> subsequence(const Words& reference, const Words& prediction,
                                     bool ties_skip_reference) {
  const std::size_t width = prediction.size() + 1;
  std::vector<int> table((reference.size() + 1) * width);
  const auto length = [&](std::size_t r, std::size_t p) -> int& { return table[r * width + p]; };
  for (std::size_t r = 1; r <= reference.size(); ++r) {
    for (std::size_t p = 1; p < width; ++p) {
      length(r, p) = reference[r - 1] == prediction[p - 1] ? length(r - 1, p - 1) + 1
                                                           : std::max(length(r - 1, p), length(r, p - 1));
    }
  }
  std::vector<std::size_t> places;
  for (std::size_t r = reference.size(), p = prediction.size(); r > 0 && p > 0;) {
    if (reference[r - 1] == prediction[p - 1]) {
      places.push_back(--r);
      --p;
    } else {
      --(length(r - 1, p) + (ties_skip_reference ? 1 : 0) > length(r, p - 1) ? r : p);
    }
  }
  return places;
}

template <class Split>
std::vector<Words> sentences_of(std::string_view text, char end, const Split& split) {
  std::vector<Words> sentences;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::string_view sentence = text.substr(begin, text.find(end, begin) - begin);
    if (!sentence.empty()) sentences.push_back(split(sentence));
    begin += sentence.size() + 1;
  }
  return sentences;
}

Words joined(const std::vector<Words>& sentences) {
  Words words;
  for (const Words& sentence : sentences) words.insert(words.end(), sentence.begin(), sentence.end());
  return words;
}

// The words of each reference sentence that lie on its longest subsequence with any predicted one.
Words shared_words(const std::vector<Words>& reference, const std::vector<Words>& prediction,
                   bool ties_skip_reference) {
  Words shared;
  for (const Words& sentence : reference) {
    std::set<std::size_t> places;
    for (const Words& predicted : prediction) {
      for (const std::size_t place : subsequence(sentence, predicted, ties_skip_reference))
        places.insert(place);
    }
    for (const std::size_t place : places) shared.push_back(sentence[place]);
  }
  return shared;
}

// The characters in the longest common run, the earliest of those, and in those to each side of it.
std::size_t matching(std::u32string_view a, std::u32string_view b) {
  std::size_t longest = 0;
  std::size_t a_end = 0;
  std::size_t b_end = 0;
  std::vector<std::size_t> runs(b.size() + 1);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    std::size_t diagonal = 0;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      diagonal = std::exchange(runs[j], a[i - 1] == b[j - 1] ? diagonal + 1 : 0);
      if (runs[j] > longest) std::tie(longest, a_end, b_end) = std::tuple(runs[j], i, j);
    }
  }
  if (longest == 0) return 0;
  return longest + matching(a.substr(0, a_end - longest), b.substr(0, b_end - longest)) +
         matching(a.substr(a_end), b.substr(b_end));
}

}  // namespace

std::vector<std::string> words_of(std::string_view text, std::string_view also) {
  Words words(1);
  while (!text.empty()) {
    const Character character = take_character(text);
    if (!is_space(character.code) && also.find(character.bytes) == std::string_view::npos) {
      words.back() += character.bytes;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

double word_f1(std::string_view prediction, std::string_view reference) {
  const auto normal = [](std::string_view text) {
    Words words = words_of(lower_without_ascii_marks(text));
    std::erase_if(words,
                  [](const std::string& word) { return word == "a" || word == "an" || word == "the"; });
    return words;
  };
  return f1(normal(prediction), normal(reference));
}

double word_recall(std::string_view prediction, std::string_view reference) {
  const std::set<std::u32string> said = stems_of(prediction);
  const std::set<std::u32string> wanted = stems_of(reference);
  const auto found =
      std::ranges::count_if(wanted, [&](const std::u32string& stem) { return said.contains(stem); });
  return static_cast<double>(found) / static_cast<double>(std::max<std::size_t>(wanted.size(), 1));
}

double character_f1(std::string_view prediction, std::string_view reference) {
  const auto normal = [](std::string_view text) {
    std::u32string codes = codes_of(lower_without_ascii_marks(text));
    std::erase_if(codes, [](char32_t code) {
      const utf8proc_category_t kind = utf8proc_category(static_cast<utf8proc_int32_t>(code));
      return is_space(code) || (kind >= UTF8PROC_CATEGORY_PC && kind <= UTF8PROC_CATEGORY_PO);
    });
    return codes;
  };
  return f1(normal(prediction), normal(reference));
}

double rouge_l(std::string_view prediction, std::string_view reference) {
  // To that package, a sentence of white space is one empty word.
  const auto split = [](std::string_view sentence) {
    const Words words = words_of(sentence);
    return words.empty() ? Words(1) : words;
  };
  const auto distinct = [](const Words& words) { return std::set(words.begin(), words.end()).size(); };
  const std::vector<Words> predicted = sentences_of(prediction, '.', split);
  const std::vector<Words> expected = sentences_of(reference, '.', split);
  return f1(distinct(shared_words(expected, predicted, false)), distinct(joined(predicted)),
            distinct(joined(expected)));
}

double rouge_l_sum(std::string_view prediction, std::string_view reference) {
  const auto split = [](std::string_view line) {
    std::string plain = lower_ascii(line);
    std::ranges::replace_if(
        plain, [](unsigned char byte) { return byte >= 128 || std::isalnum(byte) == 0; }, ' ');
    return words_of(plain);
  };
  const std::vector<Words> predicted = sentences_of(prediction, '\n', split);
  const std::vector<Words> expected = sentences_of(reference, '\n', split);
  // A word counts no more often than the prediction has it.
  const Words predicted_words = joined(predicted);
  std::map<std::string, int> left;
  for (const std::string& word : predicted_words) ++left[word];
  std::size_t common = 0;
  for (const std::string& word : shared_words(expected, predicted, true)) common += left[word]-- > 0 ? 1 : 0;
  return f1(common, predicted_words.size(), joined(expected).size());
}

double similarity(std::string_view prediction, std::string_view reference) {
  if (prediction == reference) return 1;
  const std::u32string a = codes_of(prediction);
  const std::u32string b = codes_of(reference);
  return std::nearbyint(100 * f1(matching(a, b), a.size(), b.size())) / 100;
}

}  // namespace longreach::tools
