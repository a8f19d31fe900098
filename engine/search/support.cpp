#include "engine/search/support.h"

#include <algorithm>
#include <cmath>

#include "engine/search/concordance.h"
#include "engine/search/words.h"

namespace longreach {
namespace {

// A mention counts fully beside the answer, and for a third at this distance.
constexpr float kThirdAtTokens = 40;
constexpr std::int64_t kReachTokens = 128;
// A term of an answer that is in one stretch in twenty, or fewer, shows where the answer came from.
constexpr float kTellingRarity = 3;
// A passage in the question's own words that lacks some of them is on something else. A paraphrase always has
// words that no synonym catches, so there they count for this much.
constexpr float kMissedInParaphrase = 0.15F;

bool within(const PromptMap& prompt, std::span<const Extent> passages, std::int64_t token) {
  return overlaps(passages, prompt.extent_of(token, token + 1));
}

// Where the passages use `terms`, in order. The rarest of the terms has a strength of 1, used or not.
std::vector<Mention> find_echoes(const PromptMap& prompt, std::span<const Extent> passages,
                                 const std::set<std::string>& terms) {
  std::map<std::string, Uses> found = find_uses(prompt, terms);
  std::vector<Mention> echoes;
  float strongest = 0;
  // In a short text, no term that is used can be very rare.
  const float telling = std::min(kTellingRarity, rarity(prompt, {.tokens = {0}}));
  for (const std::string& term : terms) {
    const float strength = std::pow(std::min(rarity(prompt, found[term]), telling), 2.0F);
    strongest = std::max(strongest, strength);
    for (const std::int64_t token : found[term].tokens) {
      if (within(prompt, passages, token)) echoes.push_back({token, strength});
    }
  }
  for (Mention& echo : echoes) echo.strength /= strongest;
  std::ranges::sort(echoes, {}, &Mention::token);
  return echoes;
}

float nearness(std::span<const Mention> echoes, std::int64_t token) {
  float best = 0;
  for (auto echo = std::ranges::lower_bound(echoes, token - kReachTokens, {}, &Mention::token);
       echo != echoes.end() && echo->token <= token + kReachTokens; ++echo) {
    const float away = static_cast<float>(echo->token - token) / kThirdAtTokens;
    best = std::max(best, echo->strength * std::exp(-away * away));
  }
  return best;
}

}  // namespace

float measure_support(const PromptMap& prompt, std::span<const Sense> senses,
                      std::span<const Extent> passages, std::string_view answer) {
  Terms added = terms_of(answer);
  for (const Word& word : content_words("yes no not")) added.erase(word.term);
  for (const Sense& sense : senses) added.erase(sense.term);
  const std::vector<Mention> echoes = find_echoes(prompt, passages, added);

  float said = 0;
  float quoted = 0;  // Of that, in the question's own words.
  float missed = 0;
  for (const Sense& sense : senses) {
    Mention best;
    for (Mention mention : sense.mentions) {
      if (!within(prompt, passages, mention.token)) continue;
      if (!added.empty()) mention.strength *= nearness(echoes, mention.token);
      if (mention.strength > best.strength) best = mention;
    }
    said += sense.rarity * best.strength;
    quoted += best.literal ? sense.rarity * best.strength : 0;
    missed += sense.rarity * (1 - best.strength);
  }
  if (said == 0) return senses.empty() ? 1 : 0;
  return said / (said + missed * std::lerp(kMissedInParaphrase, 1.0F, quoted / said));
}

}  // namespace longreach
