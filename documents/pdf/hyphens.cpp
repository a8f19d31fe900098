#include "documents/pdf/hyphens.h"

#include "documents/pdf/lines.h"
#include "documents/unicode.h"

namespace longreach::documents::pdf {
namespace {

constexpr std::size_t kMostWords = 200'000;

// English words that mostly start or end a compound, and seldom are a syllable.
constexpr std::string_view kFirstParts =
    " well self half non ill cross high low long short full third two three four five six seven eight nine "
    "twenty"
    " thirty forty fifty sixty seventy eighty ninety first second real open world state year so all follow "
    "built ";
constexpr std::string_view kLastParts =
    " based known free term time wide level like specific related oriented friendly driven defined only "
    "owned scale"
    " party up off old year day made style type dependent independent sized called quality speed ";
constexpr std::string_view kSuffixes =
    " ing ings ly er ers est ed ness ment ments able less ful ity tion teen ty ties lar low lows lowed "
    "lowing sense ";
constexpr std::string_view kPrefixes =
    " over under with some any every there where how what when other out for can may be in inter pre re sub "
    "super"
    " con com pro per dis life more ";

std::size_t hash_of(std::string_view word) { return std::hash<std::string>()(lower_ascii(word)); }

std::string_view leading_letters(std::string_view text) {
  std::string_view rest = text;
  while (is_letter(first_code(rest))) take_character(rest);
  return text.substr(0, text.size() - rest.size());
}

}  // namespace

void Hyphens::learn(std::string_view text) {
  std::string_view before;
  while (!text.empty() && words_.size() < kMostWords) {
    const std::string_view word = leading_letters(text);
    if (word.empty()) {
      take_character(text);
      continue;
    }
    text.remove_prefix(word.size());
    const char link =
        !before.empty() && before.data() + before.size() + 1 == word.data() ? word.data()[-1] : ' ';
    if (link != kBreakHyphen && !text.starts_with(kBreakHyphen)) {
      words_.insert(hash_of(word));
      if (link == '-') words_.insert(hash_of(std::string(before).append("-").append(word)));
    }
    if (link == kBreakHyphen && broken_.size() < kMostWords)
      broken_.insert(hash_of(std::string(before).append(word)));
    before = word;
  }
}

void Hyphens::conclude(std::string_view producer) {
  hyphenated_ = std::ranges::any_of(broken_, [&](std::size_t hash) { return words_.contains(hash); });
  for (const std::string_view name : {"Microsoft", "LibreOffice", "Skia"})
    from_word_processor_ |= producer.find(name) != std::string_view::npos;
}

bool Hyphens::knows(std::string_view word) const { return words_.contains(hash_of(word)); }

bool Hyphens::keeps(std::string_view before, std::string_view after, bool in_compound) const {
  const std::string first = lower_ascii(before);
  const std::string last = lower_ascii(after);
  if (knows(first + last)) return false;
  if (knows(first + '-' + last)) return true;
  if (!is_lower(first_code(after)) || !is_lower(last_code(before)) || first.size() < 2 || last.size() < 2)
    return true;
  if (is_among(last, kSuffixes) || is_among(first, kPrefixes)) return false;
  const auto is_word = [&](const std::string& half) { return half.size() > 3 && knows(half); };
  if (!hyphenated_ && (from_word_processor_ || is_word(first) || is_word(last))) return true;
  return in_compound || is_among(first, kFirstParts) || is_among(last, kLastParts) ||
         (first.size() > 2 && last.size() > 2 && knows(first) && knows(last));
}

std::string Hyphens::resolve(std::string_view text) const {
  std::string resolved;
  bool in_compound = false;
  std::string_view before;
  while (!text.empty()) {
    if (const std::string_view word = leading_letters(text); !word.empty()) {
      in_compound = resolved.ends_with('-');
      resolved += before = word;
      text.remove_prefix(word.size());
    } else if (const Character c = take_character(text); c.code != kBreakHyphen) {
      resolved += c.bytes;
    } else if (const std::string_view after = leading_letters(text);
               keeps(before, after, in_compound || text.substr(after.size()).starts_with('-'))) {
      resolved += '-';
    }
  }
  return resolved;
}

}  // namespace longreach::documents::pdf
