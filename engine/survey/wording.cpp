#include "engine/survey/wording.h"

#include <algorithm>
#include <unordered_set>

#include "engine/search/words.h"
#include "engine/survey/sections.h"

namespace longreach {
namespace {

constexpr int kCommonUses = 5;
// A token brings a word and a pair at most, and most are repeats.
constexpr std::int64_t kCountersPerToken = 16;
// They keep a heading of two rare words from being the strangest sentence.
constexpr float kPaddingWords = 6;

// Calls visit(its byte, its hash, the hash of the pair that it ends) for each word without digits.
template <class Visit>
void for_each_plain_word(std::string_view text, const Extent& sentence, const Visit& visit) {
  std::size_t previous = 1;
  for_each_word(sentence.of(text), [&](Extent extent) {
    const std::string_view word = extent.of(sentence.of(text));
    if (word.find_first_of("0123456789") != std::string_view::npos) return;
    const std::size_t hash = std::hash<std::string>()(lower_case(word));
    visit(sentence.begin + extent.begin, hash, hash + previous * 0x9e3779b97f4a7c15);
    previous = hash;
  });
}

}  // namespace

Wording::Wording(const PromptMap& prompt)
    : text_(prompt.text), counts_(prompt.tokens() * kCountersPerToken + 1) {
  const auto count = [&](std::size_t hash) {
    std::uint8_t& uses = counts_[hash % counts_.size()];
    uses += uses < 255 ? 1 : 0;
  };
  std::unordered_set<std::size_t> seen;
  for (const Extent& document : prompt.documents) {
    for (const Extent& sentence : statements_of(text_, document)) {
      for_each_plain_word(text_, sentence, [&](std::int64_t byte, std::size_t word, std::size_t pair) {
        count(word);
        count(pair);
        if (seen.insert(word).second) first_uses_.push_back(byte);
      });
    }
  }
  std::ranges::sort(first_uses_);
}

bool Wording::is_routine(const Extent& sentence) const {
  const auto first_use = std::ranges::lower_bound(first_uses_, sentence.begin);
  if (first_use != first_uses_.end() && *first_use < sentence.end) return false;
  bool any = false;
  bool common = true;
  for_each_plain_word(text_, sentence, [&](std::int64_t /*byte*/, std::size_t /*word*/, std::size_t pair) {
    any = true;
    common &= counts_[pair % counts_.size()] >= kCommonUses;
  });
  return any && common;
}

float Wording::strangeness(const Extent& sentence) const {
  float words = kPaddingWords;
  float strange = 0;
  for_each_plain_word(text_, sentence, [&](std::int64_t /*byte*/, std::size_t word, std::size_t /*pair*/) {
    ++words;
    strange += 1 / static_cast<float>(std::max<int>(counts_[word % counts_.size()], 1));
  });
  return strange / words;
}

}  // namespace longreach
