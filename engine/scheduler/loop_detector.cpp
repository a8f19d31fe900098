#include "engine/scheduler/loop_detector.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

namespace longreach {
namespace {

// About 70 words. Rows and lines of code that are the very same seldom add up to as many.
constexpr std::int64_t kLoopLetters = 300;
constexpr std::int64_t kLoopBytes = 400;
// Rules and arrays of zeros are long by nature: 16 x 16 of those take 800 bytes.
constexpr std::int64_t kLoopBytesWithoutLetters = 1000;
// Where each byte is a token, an answer of the default 256 tokens still shows this much.
constexpr std::int64_t kSuspiciousBytes = 200;
constexpr std::int64_t kSuspiciousLetters = 100;
constexpr std::int64_t kSuspiciousOldLetters = 400;
constexpr std::size_t kLongestPeriod = 4096;
// Room before an item's number, for "### Chapter " and its like in other scripts.
constexpr std::size_t kLongestLabel = 24;
constexpr int kMostItemDigits = 3;

struct Glyph {
  std::string_view bytes;
  std::int32_t code = 0;
  std::string_view category;  // Unicode's, such as "Lu".

  bool is_letter() const { return category[0] == 'L' || category[0] == 'M'; }
  bool is_digit() const { return category[0] == 'N'; }
};

// A text ends with line breaks for ever.
Glyph glyph_at(std::string_view text, std::size_t at) {
  if (at >= text.size()) return {"\n", '\n', "Cc"};
  std::int32_t code = 0;
  const auto size =
      utf8proc_iterate(reinterpret_cast<const std::uint8_t*>(&text[at]), std::ssize(text) - at, &code);
  if (size < 1) return {text.substr(at, 1), 0, "Cc"};
  return {text.substr(at, size), code, utf8proc_category_string(code)};
}

// From the first letter to the last, which leaves out the bullets and quotation marks around a quote.
std::string_view wording_of(std::string_view text) {
  std::size_t begin = text.size();
  std::size_t end = text.size();
  for (std::size_t at = 0; at < text.size();) {
    const Glyph glyph = glyph_at(text, at);
    if (glyph.is_letter()) {
      begin = std::min(begin, at);
      end = at + glyph.bytes.size();
    }
    at += glyph.bytes.size();
  }
  return text.substr(begin, end - begin);
}

// The number in "12. ", "**Step 12**: " or "第12章", but not in "12:30", "| 12 |" or "a[12]". It is empty if
// the sentence starts with none.
std::string_view item_number_of(std::string_view sentence) {
  std::size_t begin = 0;
  while (begin <= kLongestLabel && !glyph_at(sentence, begin).is_digit())
    begin += glyph_at(sentence, begin).bytes.size();
  std::size_t end = begin;
  int digits = 0;
  for (; glyph_at(sentence, end).is_digit(); ++digits) end += glyph_at(sentence, end).bytes.size();
  if (begin > kLongestLabel || digits > kMostItemDigits) return {};
  const Glyph next = glyph_at(sentence, end);
  const bool marked = next.code > 0x7F || std::string_view(".):*").find(next.bytes) != std::string_view::npos;
  if (!marked || glyph_at(sentence, end + next.bytes.size()).is_digit()) return {};
  return sentence.substr(begin, end - begin);
}

// memmem takes linear time, even where both texts are repetitive.
std::int64_t occurrences(std::span<const std::string_view> texts, std::string_view part) {
  std::int64_t count = 0;
  for (std::string_view text : texts) {
    while (!part.empty() && text.size() >= part.size()) {
      const auto* found =
          static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
      if (found == nullptr) break;
      text.remove_prefix(found - text.data() + part.size());
      ++count;
    }
  }
  return count;
}

}  // namespace

void LoopDetector::push(std::string_view piece) {
  for (std::size_t at = 0; at < piece.size();) {
    const Glyph glyph = glyph_at(piece, at);
    at += glyph.bytes.size();
    extend_stretch(glyph.bytes);
    const bool after_stop = sentence_.ends_with('.') || sentence_.ends_with('!') || sentence_.ends_with('?');
    // Other scripts' stops, such as "。" and "।", need no space after them.
    const bool stops = (glyph.code == ' ' && after_stop) || (glyph.code > 0x7F && glyph.category == "Po");
    if (glyph.code == '\n' || (stops && letters_ > 0)) {
      end_sentence();
    } else if (!sentence_.empty() || (glyph.code != ' ' && glyph.code != '\t')) {
      sentence_ += glyph.bytes;
      // A wide letter, as of Chinese, says more than a narrow one.
      if (glyph.is_letter()) letters_ += std::max(utf8proc_charwidth(glyph.code), 1);
    }
  }
}

void LoopDetector::extend_stretch(std::string_view bytes) {
  for (const char byte : bytes) {
    matched_.resize(std::min(stretch_.size(), kLongestPeriod) + 1);
    for (std::size_t period = 1; period < matched_.size(); ++period)
      matched_[period] = stretch_[stretch_.size() - period] == byte ? matched_[period] + 1 : 0;
    stretch_ += byte;
  }
}

void LoopDetector::end_sentence() {
  const std::string text = std::exchange(sentence_, {});
  const std::int64_t letters = std::exchange(letters_, 0);
  if (text.empty()) return;
  if (text.starts_with("```")) in_code_ = !in_code_;
  if (letters > 0) {
    stretch_.clear();
    matched_.clear();
  }

  std::string key = text;
  std::string_view wording = wording_of(text);
  if (const std::string_view number = in_code_ ? "" : item_number_of(text); !number.empty()) {
    const std::size_t at = number.data() - text.data();
    key.erase(at, number.size());
    const std::string_view item = wording_of(std::string_view(text).substr(at));
    wording = item.empty() ? wording_of(std::string_view(text).substr(0, at)) : item;
  }
  Sentence& sentence = said_[key];
  if (++sentence.uses == 2) sentence.quotable_uses = occurrences(quotable_, wording);
  if (sentence.uses == 1 || sentence.uses <= sentence.quotable_uses) {
    last_new_ = sentences_;
    old_letters_ = looped_letters_ = 0;
  } else {
    old_letters_ += letters;
    looped_letters_ = sentence.last_use > last_new_ ? looped_letters_ + letters : 0;
  }
  sentence.last_use = sentences_++;
}

bool LoopDetector::repeats_stretch(std::int64_t bytes, std::int64_t bytes_without_letters) const {
  for (std::int64_t period = 1; period < std::ssize(matched_); ++period) {
    const std::int64_t matched = matched_[period];
    if (matched < std::max(bytes, 2 * period)) continue;
    // Without its first and last periods, which may reach beyond a quote.
    const auto inner = std::string_view(stretch_).substr(stretch_.size() - matched, matched - period);
    if (matched < bytes_without_letters && wording_of(inner).empty()) return false;
    return occurrences(quotable_, inner) == 0;
  }
  return false;
}

bool LoopDetector::looping() const {
  return looped_letters_ >= kLoopLetters || repeats_stretch(kLoopBytes, kLoopBytesWithoutLetters);
}

bool LoopDetector::suspicious() const {
  return looped_letters_ >= kSuspiciousLetters || old_letters_ >= kSuspiciousOldLetters ||
         repeats_stretch(kSuspiciousBytes, kSuspiciousBytes);
}

}  // namespace longreach
