#include "engine/search/quotes.h"

#include <algorithm>

#include "engine/search/unwrap.h"
#include "engine/search/words.h"

namespace longreach {
namespace {

// Fewer meet in a sentence by chance.
constexpr std::int64_t kLeastTerms = 3;
// Of the question, by rarity.
constexpr float kRepeatedShare = 0.8F;
constexpr float kLeastSubjectShare = 0.5F;
constexpr std::int64_t kLongestSubjectTokens = 96;

struct Said {
  std::int64_t terms = 0;
  float rarity = 0;
};

Said said_in(std::string_view sentence, std::span<const Sense> senses) {
  const std::vector<Word> words = content_words(sentence);
  Said said;
  for (const Sense& sense : senses) {
    if (std::ranges::find(words, sense.term, &Word::term) != words.end())
      said = {said.terms + 1, said.rarity + sense.rarity};
  }
  return said;
}

// In a log or a table, each line counts as one.
std::vector<Extent> sentences_of(std::string_view text, std::span<const Extent> passages) {
  std::vector<Extent> sentences;
  for (const Extent& passage : passages) {
    for (const Extent& sentence : split_sentences(text, passage)) {
      const bool lined =
          std::ranges::count(unwrap(text, sentence), '\n') > 1 && !sentence.of(text).ends_with('.');
      std::ranges::copy(lined ? lines_of(text, sentence) : std::vector{sentence},
                        std::back_inserter(sentences));
    }
  }
  return sentences;
}

}  // namespace

std::vector<Extent> find_quotes(const PromptMap& prompt, std::span<const Sense> senses,
                                std::span<const Extent> passages, std::int64_t budget) {
  float asked = 0;
  for (const Sense& sense : senses) asked += sense.rarity;
  std::vector<Extent> found;
  for (const Extent& sentence : sentences_of(prompt.text, passages)) {
    const Said said = said_in(sentence.of(prompt.text), senses);
    if (said.terms < kLeastTerms || said.rarity < kRepeatedShare * asked) continue;
    budget -= prompt.token_at(sentence.end) - prompt.token_at(sentence.begin);
    if (budget < 0) return {};
    found.push_back(sentence);
  }
  return found;
}

std::optional<Extent> find_subject(const PromptMap& prompt, std::span<const Sense> senses,
                                   std::span<const Extent> passages) {
  float most = 0;
  for (const Sense& sense : senses)
    most += std::ranges::any_of(sense.mentions, &Mention::literal) ? kLeastSubjectShare * sense.rarity : 0;
  std::optional<Extent> subject;
  for (const Extent& sentence : sentences_of(prompt.text, passages)) {
    const float said = said_in(sentence.of(prompt.text), senses).rarity;
    if (said <= most ||
        prompt.token_at(sentence.end) - prompt.token_at(sentence.begin) > kLongestSubjectTokens)
      continue;
    most = said;
    subject = sentence;
  }
  return subject;
}

}  // namespace longreach
