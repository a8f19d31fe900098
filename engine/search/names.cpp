#include "engine/search/names.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/search/words.h"

namespace longreach {
namespace {

// To each side of a token: together about one passage.
constexpr std::int64_t kNearTokens = 28;
// Any word is capitalised at the start of a sentence, but few are this often.
constexpr double kCapitalisedShare = 0.9;
// Shorter words are initials, titles and "I".
constexpr std::size_t kShortestName = 3;
// Five did no better on the tuning questions.
constexpr std::size_t kNames = 3;

// For each capitalised term, how many of the tokens it stands near.
std::map<std::string, int> count_capitalised(const PromptMap& prompt, std::span<const std::int64_t> tokens) {
  std::map<std::string, int> counts;
  Stemmer stemmer;
  for (const std::int64_t token : tokens) {
    const std::string_view text = prompt.extent_of(token - kNearTokens, token + kNearTokens).of(prompt.text);
    std::set<std::string> terms;
    for_each_word(text, [&](Extent extent) {
      const std::string_view word = extent.of(text);
      if (word.size() >= kShortestName && is_capitalised(word)) terms.insert(stemmer.term_of(word));
    });
    for (const std::string& term : terms) ++counts[term];
  }
  return counts;
}

// The log-likelihood ratio of a Poisson count.
double surprise(double count, double expected) {
  return count * std::log(count / expected) - count + expected;
}

}  // namespace

std::vector<Name> names_near(const PromptMap& prompt, std::span<const std::int64_t> tokens,
                             const std::set<std::string>& known) {
  const std::map<std::string, int> counts = count_capitalised(prompt, tokens);
  std::set<std::string> repeated;
  for (const auto& [term, count] : counts) {
    if (count > 1 && !known.contains(term)) repeated.insert(term);
  }

  const double share_of_text = 2.0 * kNearTokens * std::ssize(tokens) / prompt.tokens();
  std::vector<Name> names;
  for (auto& [term, uses] : find_uses(prompt, repeated)) {
    const auto total = static_cast<double>(uses.cells.size());
    const double expected = share_of_text * total;
    if (uses.capitalised > kCapitalisedShare * total && counts.at(term) > expected)
      names.push_back({std::move(uses), static_cast<float>(surprise(counts.at(term), expected))});
  }
  std::erase_if(names, [](const Name& name) { return name.strength <= 0; });
  std::ranges::stable_sort(names, std::greater(), &Name::strength);
  names.resize(std::min(names.size(), kNames));
  const float strongest = names.empty() ? 1 : names.front().strength;
  for (Name& name : names) name.strength /= strongest;
  return names;
}

}  // namespace longreach
