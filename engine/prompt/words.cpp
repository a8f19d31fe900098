#include "engine/prompt/words.h"

#include <libstemmer.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <new>
#include <set>
#include <utility>
#include <vector>

#include "models/utf8.h"

namespace longreach {
namespace {

namespace utf8 = models::utf8;

// Unicode's blocks for Thai and Lao; Myanmar; Khmer; kana and ideographs; and the further ideographs.
constexpr std::array<std::pair<char32_t, char32_t>, 6> kUnspaced{{
    {0x0E00, 0x0EFF},
    {0x1000, 0x109F},
    {0x1780, 0x17FF},
    {0x3040, 0x9FFF},
    {0xF900, 0xFAFF},
    {0x20000, 0x3FFFF},
}};
// Longer than any English word. What is longer is data, and has no ending to lose.
constexpr std::size_t kLongestStemmed = 64;
// The words that make an English sentence a question, or ask for all answers. Some are rare in a text, and
// yet say nothing.
constexpr std::string_view kFrame =
    "what when where which who whom whose why how many much is are was were do does did has have "
    "a an the all any each every of in on to for 's";

enum class Kind { kOther, kUpper, kLower, kCaseless, kWholeWord };

Kind look_up_kind(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  if (category == UTF8PROC_CATEGORY_LU) return Kind::kUpper;
  if (category == UTF8PROC_CATEGORY_LL) return Kind::kLower;
  // The categories of letters, marks and numbers are consecutive.
  if (category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_NO) return Kind::kOther;
  const auto holds = [&](const auto& block) { return block.first <= code && code <= block.second; };
  return std::ranges::any_of(kUnspaced, holds) ? Kind::kWholeWord : Kind::kCaseless;
}

// For speed, ASCII is spared Unicode's tables.
Kind kind_of(char32_t code) {
  if (code >= 0x80) return look_up_kind(code);
  if (code >= 'a' && code <= 'z') return Kind::kLower;
  if (code >= 'A' && code <= 'Z') return Kind::kUpper;
  return code >= '0' && code <= '9' ? Kind::kCaseless : Kind::kOther;
}

utf8proc_int32_t lower(char32_t code) {
  const auto value = static_cast<utf8proc_int32_t>(code);
  if (code >= 0x80) return utf8proc_tolower(value);
  return kind_of(code) == Kind::kUpper ? value - 'A' + 'a' : value;
}

// Where the word at `begin` ends, or with `at_hump` its part. That is `begin` if no word starts there.
std::int64_t end_of_word(std::string_view text, std::int64_t begin, bool at_hump) {
  Kind previous = Kind::kOther;
  std::int64_t at = begin;
  while (at < std::ssize(text) && previous != Kind::kWholeWord) {
    const utf8::Character character = utf8::first(text.substr(at));
    const Kind kind = kind_of(character.code);
    if (kind == Kind::kOther || (kind == Kind::kWholeWord && at > begin)) break;
    if (at_hump && previous == Kind::kLower && kind == Kind::kUpper) break;
    previous = kind;
    at += static_cast<std::int64_t>(character.size);
  }
  return at;
}

}  // namespace

void for_each_word(std::string_view text, const std::function<void(Extent)>& visit) {
  for (std::int64_t at = 0; at < std::ssize(text);) {
    const std::int64_t hump = end_of_word(text, at, true);
    if (hump == at) {
      at += static_cast<std::int64_t>(utf8::first(text.substr(at)).size);
      continue;
    }
    // Only a capital can end a part before the end of its word.
    const bool goes_on =
        hump < std::ssize(text) && kind_of(utf8::first(text.substr(hump)).code) == Kind::kUpper;
    const Extent word{at, goes_on ? end_of_word(text, at, false) : hump};
    visit(word);
    for (Extent part{at, at}; hump < word.end && part.end < word.end;) {
      part = {part.end, end_of_word(text, part.end, true)};
      visit(part);
    }
    at = word.end;
  }
}

std::string lower_case(std::string_view word) {
  std::string lowered;
  lowered.reserve(word.size());
  while (!word.empty()) {
    const utf8::Character character = utf8::first(word);
    utf8::append(lowered, lower(character.code));
    word.remove_prefix(character.size);
  }
  return lowered;
}

Stemmer::Stemmer() : snowball_(sb_stemmer_new("english", "UTF_8"), sb_stemmer_delete) {
  if (!snowball_) throw std::bad_alloc();
}

std::string Stemmer::term_of(std::string_view word) {
  std::string folded = lower_case(word);
  if (folded.size() > kLongestStemmed) return folded;
  const sb_symbol* stem = sb_stemmer_stem(snowball_.get(), reinterpret_cast<const sb_symbol*>(folded.data()),
                                          static_cast<int>(folded.size()));
  if (stem == nullptr) throw std::bad_alloc();
  return {stem, stem + sb_stemmer_length(snowball_.get())};
}

std::vector<Word> content_words(std::string_view text) {
  Stemmer stemmer;
  static const std::set<std::string> frame = [&] {
    std::set<std::string> terms;
    for_each_word(kFrame, [&](Extent word) { terms.insert(stemmer.term_of(word.of(kFrame))); });
    return terms;
  }();
  std::set<std::string> seen;
  std::vector<Word> words;
  for_each_word(text, [&](Extent extent) {
    Word word{extent.of(text), stemmer.term_of(extent.of(text))};
    if (!frame.contains(word.term) && seen.insert(word.term).second) words.push_back(std::move(word));
  });
  return words;
}

Terms terms_of(std::string_view text) {
  Terms terms;
  for (Word& word : content_words(text)) terms.insert(std::move(word.term));
  return terms;
}

std::vector<std::string> terms_in(std::string_view text) {
  Stemmer stemmer;
  std::vector<std::string> terms;
  for_each_word(text, [&](Extent word) { terms.push_back(stemmer.term_of(word.of(text))); });
  return terms;
}

}  // namespace longreach
