#include "engine/search/senses.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/search/concordance.h"
#include "engine/search/words.h"

namespace longreach {
namespace {

// Each look-up reads the whole table of embeddings, so only a question's first words get one.
constexpr std::size_t kMostLookUps = 16;
// Weaker mentions change no ranking, and are most of all mentions.
constexpr float kLeastStrength = 0.05F;
// Some synonym of each word is nearly everywhere, so they must meet within a sentence to mean much.
constexpr float kSenseSentenceTokens = 18;
constexpr float kSenseParagraphTokens = 100;
constexpr float kSenseParagraphShare = 0.1F;
constexpr std::int64_t kSenseReachCells = 256 / kCellTokens;

float square(float x) { return x * x; }

}  // namespace

std::vector<Sense> find_senses(const PromptMap& prompt, std::string_view question,
                               const FindSynonyms& synonyms) {
  const std::vector<Word> words = content_words(question);
  std::vector<std::map<std::string, float>> likenesses(words.size());
  std::set<std::string> terms;
  for (std::size_t i = 0; i < words.size(); ++i) {
    for (const Synonym& synonym : i < kMostLookUps ? synonyms(words[i].text) : std::vector<Synonym>()) {
      for (const Word& word : content_words(synonym.word))
        likenesses[i][word.term] = std::max(likenesses[i][word.term], synonym.likeness);
    }
    likenesses[i][words[i].term] = 1;
    for (const auto& [term, likeness] : likenesses[i]) terms.insert(term);
  }

  std::map<std::string, Uses> found = find_uses(prompt, terms);
  std::vector<Sense> senses;
  for (std::size_t i = 0; i < words.size(); ++i) {
    Sense& sense = senses.emplace_back(Sense{words[i].term, rarity(prompt, found[words[i].term])});
    std::vector<std::pair<const Uses*, Mention>> kept;
    std::size_t mentions = 0;
    for (const auto& [term, likeness] : likenesses[i]) {
      const Uses& uses = found[term];
      // A common word says little, however like a rare one it is.
      const float strength = likeness * square(std::min(rarity(prompt, uses) / sense.rarity, 1.0F));
      if (strength < kLeastStrength) continue;
      kept.emplace_back(&uses, Mention{0, strength, term == sense.term});
      mentions += uses.tokens.size();
    }
    sense.mentions.reserve(mentions);  // Every token may be one, and a vector that grows holds them twice.
    for (const auto& [uses, mention] : kept) {
      for (const std::int64_t token : uses->tokens)
        sense.mentions.push_back({token, mention.strength, mention.literal});
    }
  }
  return senses;
}

std::vector<float> score_senses(const PromptMap& prompt, std::span<const Sense> senses) {
  std::array<float, kSenseReachCells + 1> fading{};
  for (std::int64_t cell = 0; cell <= kSenseReachCells; ++cell) {
    const auto tokens = static_cast<float>(cell * kCellTokens);
    fading[cell] = std::exp(-square(tokens / kSenseSentenceTokens)) +
                   kSenseParagraphShare * std::exp(-tokens / kSenseParagraphTokens);
  }
  std::vector<float> scores(count_cells(prompt));
  for (const Sense& sense : senses) {
    std::vector<float> best(scores.size());
    for (const Mention& mention : sense.mentions) {
      for_cells_near(mention.token, kSenseReachCells, std::ssize(best),
                     [&](std::int64_t cell, std::int64_t distance) {
                       best[cell] = std::max(best[cell], mention.strength * fading[distance]);
                     });
    }
    for (std::size_t cell = 0; cell < scores.size(); ++cell)
      scores[cell] += square(sense.rarity) * best[cell];
  }
  return scores;
}

}  // namespace longreach
