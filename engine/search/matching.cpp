#include "engine/search/matching.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <string>

#include "engine/search/concordance.h"
#include "engine/search/names.h"
#include "engine/search/words.h"

// The weights and distances here were tuned on benchmarks/moby-dick-tuning.jsonl, and on questions about
// another novel and some licences.
namespace longreach {
namespace {

// A use of a term counts fully in its own cell. Most of that fades over a sentence, and the rest over a
// paragraph, which often names its subject only once.
constexpr float kSentenceTokens = 20;
constexpr float kParagraphTokens = 150;
constexpr float kParagraphShare = 0.15F;
constexpr std::int64_t kReachCells = 400 / kCellTokens;
// BM25's k1. Every cell has as much text around it, so there is no term for length.
constexpr float kSaturation = 1.5F;

// An answer is often a name that recurs among this many of the best matches. It raises those that hold it by
// up to this share.
constexpr std::size_t kMatchesForNames = 60;
constexpr float kNameBoost = 0.6F;

// A question for a name says so, and its answer only sometimes does.
constexpr const char* kNameTerm = "name";
constexpr float kNameTermWeight = 0.4F;

// Adds up to `weight` to each cell, by how many of the uses are near it.
void add_nearness(const Uses& uses, float weight, std::span<float> scores) {
  std::array<float, kReachCells + 1> fading{};
  for (std::int64_t cell = 0; cell <= kReachCells; ++cell) {
    const auto tokens = static_cast<float>(cell * kCellTokens);
    fading[cell] =
        std::exp(-tokens / kSentenceTokens) + kParagraphShare * std::exp(-tokens / kParagraphTokens);
  }
  std::vector<float> counts(scores.size());
  for (const std::int64_t token : uses.tokens) {
    for_cells_near(token, kReachCells, std::ssize(counts),
                   [&](std::int64_t cell, std::int64_t distance) { counts[cell] += fading[distance]; });
  }
  for (std::size_t cell = 0; cell < scores.size(); ++cell)
    scores[cell] += weight * counts[cell] / (counts[cell] + kSaturation);
}

// A factor for each cell, which is above 1 near the names that the best of `scores` share.
std::vector<float> name_boosts(const PromptMap& prompt, std::span<const float> scores,
                               const std::set<std::string>& terms) {
  std::vector<std::int64_t> best = best_tokens(scores);
  best.resize(std::min(best.size(), kMatchesForNames));
  std::vector<float> boosts(scores.size(), 1);
  for (const Name& name : names_near(prompt, scores, best, terms))
    add_nearness(name.uses, kNameBoost * name.strength, boosts);
  return boosts;
}

}  // namespace

std::vector<std::int64_t> match_words(const PromptMap& prompt, std::string_view question) {
  const Terms terms = terms_of(question);
  std::map<std::string, Uses> found = find_uses(prompt, terms);
  const auto name_term = found.extract(kNameTerm);

  const std::int64_t cells = count_cells(prompt);
  std::vector<float> scores(cells);
  for (const auto& [term, uses] : found) add_nearness(uses, rarity(prompt, uses), scores);
  // Names of every kind stand near the word "name", so it has no say in which are boosted.
  const std::vector<float> boosts = name_boosts(prompt, scores, terms);
  if (name_term)
    add_nearness(name_term.mapped(), kNameTermWeight * rarity(prompt, name_term.mapped()), scores);
  for (std::int64_t cell = 0; cell < cells; ++cell) scores[cell] *= boosts[cell];
  return best_tokens(scores);
}

}  // namespace longreach
