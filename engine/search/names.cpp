#include "engine/search/names.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "engine/search/words.h"

namespace longreach {
namespace {

// To each side of a token: together about one passage.
constexpr std::int64_t kNameTokens = 28;
// Any word is capitalised at the start of a sentence, but few are this often.
constexpr double kCapitalisedShare = 0.9;
// Shorter words are initials, titles and "I".
constexpr std::size_t kShortestName = 3;
// Five did no better on the tuning questions.
constexpr std::size_t kNames = 3;
// Uses within two pages of each other are one mention.
constexpr std::int64_t kMentionTokens = 512;
// A sum over n mentions is divided by n to this power. With a half, as for a z-score, a name from one episode
// beats one that goes with the question's words all through the text. With 0, the commonest names win.
constexpr double kMentionsExponent = 0.25;

// For each capitalised term, how many of the tokens it stands near.
std::map<std::string, int> count_capitalised(const PromptMap& prompt, std::span<const std::int64_t> tokens) {
  std::map<std::string, int> counts;
  Stemmer stemmer;
  for (const std::int64_t token : tokens) {
    const std::string_view text = prompt.extent_of(token - kNameTokens, token + kNameTokens).of(prompt.text);
    std::set<std::string> terms;
    for_each_word(text, [&](Extent extent) {
      const std::string_view word = extent.of(text);
      if (word.size() >= kShortestName && is_capitalised(word)) terms.insert(stemmer.term_of(word));
    });
    for (const std::string& term : terms) ++counts[term];
  }
  return counts;
}

// How far the scores at a name's mentions stand above their mean.
float affinity(const Uses& uses, std::span<const float> scores, double mean) {
  double excess = 0;
  double mentions = 0;
  std::int64_t previous = -kMentionTokens;
  for (const std::int64_t token : uses.tokens) {
    if (token - previous < kMentionTokens) continue;
    previous = token;
    ++mentions;
    excess += scores[token / kCellTokens] - mean;
  }
  return static_cast<float>(excess / std::pow(mentions, kMentionsExponent));
}

}  // namespace

std::vector<Name> names_near(const PromptMap& prompt, std::span<const float> scores,
                             std::span<const std::int64_t> tokens, const std::set<std::string>& known) {
  const std::map<std::string, int> counts = count_capitalised(prompt, tokens);
  std::set<std::string> repeated;
  for (const auto& [term, count] : counts) {
    if (count > 1 && !known.contains(term)) repeated.insert(term);
  }

  const double mean = std::accumulate(scores.begin(), scores.end(), 0.0) / static_cast<double>(scores.size());
  std::vector<Name> names;
  for (auto& [term, uses] : find_uses(prompt, repeated)) {
    if (uses.capitalised <= kCapitalisedShare * static_cast<double>(uses.tokens.size())) continue;
    const float strength = affinity(uses, scores, mean);
    names.push_back({std::move(uses), strength});
  }
  std::erase_if(names, [](const Name& name) { return name.strength <= 0; });
  std::ranges::stable_sort(names, std::greater(), &Name::strength);
  names.resize(std::min(names.size(), kNames));
  const float strongest = names.empty() ? 1 : names.front().strength;
  for (Name& name : names) name.strength /= strongest;
  return names;
}

}  // namespace longreach
