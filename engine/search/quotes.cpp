#include "engine/search/quotes.h"

#include <algorithm>

#include "engine/search/words.h"

namespace longreach {
namespace {

// Fewer meet in a sentence by chance.
constexpr std::int64_t kLeastTerms = 3;
// Of the question, by rarity.
constexpr float kLeastShare = 0.8F;

bool quotes(std::string_view sentence, std::span<const Sense> senses) {
  const std::vector<Word> words = content_words(sentence);
  std::int64_t terms = 0;
  float asked = 0;
  float quoted = 0;
  for (const Sense& sense : senses) {
    asked += sense.rarity;
    if (std::ranges::find(words, sense.term, &Word::term) == words.end()) continue;
    ++terms;
    quoted += sense.rarity;
  }
  return terms >= kLeastTerms && quoted >= kLeastShare * asked;
}

}  // namespace

std::vector<Extent> find_quotes(const PromptMap& prompt, std::span<const Sense> senses,
                                std::span<const Extent> passages, std::int64_t budget) {
  std::vector<Extent> found;
  for (const Extent& passage : passages) {
    for (const Extent& sentence : split_sentences(prompt.text, passage)) {
      if (!quotes(sentence.of(prompt.text), senses)) continue;
      budget -= prompt.token_at(sentence.end) - prompt.token_at(sentence.begin);
      if (budget < 0) return {};
      found.push_back(sentence);
    }
  }
  return found;
}

}  // namespace longreach
