#include "engine/search/concordance.h"

#include <bitset>
#include <cmath>
#include <unordered_map>

#include "engine/search/peaks.h"
#include "engine/search/words.h"

namespace longreach {
namespace {

// Most of a text's words are repeats of this many, which are stemmed only once.
constexpr std::size_t kRemembered = 1 << 15;
constexpr std::int64_t kStretchTokens = 64;
// Places this near each other would be read as one passage.
constexpr std::int64_t kPeakCells = 32 / kCellTokens;

}  // namespace

std::map<std::string, Uses> find_uses(const PromptMap& prompt, const std::set<std::string>& terms) {
  if (terms.empty()) return {};
  std::bitset<1024> initials;  // They spare most words the stemmer.
  for (const std::string& term : terms) initials.set(initial_of(term) % initials.size());

  std::map<std::string, Uses> found;
  Stemmer stemmer;
  const std::size_t longest = longest_word_for(terms);
  std::unordered_map<std::string_view, Uses*> remembered;
  const auto uses_of = [&](std::string_view word) -> Uses* {
    if (word.size() > longest || !initials[initial_of(word) % initials.size()]) return nullptr;
    if (const auto known = remembered.find(word); known != remembered.end()) return known->second;
    const std::string term = stemmer.term_of(word);
    Uses* uses = terms.contains(term) ? &found[term] : nullptr;
    if (remembered.size() < kRemembered) remembered.emplace(word, uses);
    return uses;
  };

  const std::int64_t start = prompt.documents.front().begin;
  const std::string_view text = prompt.text.substr(start);
  for_each_word(text, [&](Extent word) {
    Uses* uses = uses_of(word.of(text));
    if (uses == nullptr || prompt.hides(start + word.begin)) return;
    uses->tokens.push_back(prompt.token_holding(start + word.begin));
    uses->capitalised += is_capitalised(word.of(text)) ? 1 : 0;
  });
  return found;
}

float rarity(const PromptMap& prompt, const Uses& uses) {
  float holders = 0;
  std::int64_t previous = -1;
  for (const std::int64_t token : uses.tokens) {
    if (token / kStretchTokens != previous) ++holders;
    previous = token / kStretchTokens;
  }
  const std::int64_t stretches = (prompt.tokens() + kStretchTokens - 1) / kStretchTokens;
  return std::log((static_cast<float>(stretches) + 1) / (holders + 0.5F));
}

std::vector<std::int64_t> best_tokens(std::span<const float> scores) {
  std::vector<std::int64_t> peaks = find_peaks(scores, kPeakCells);
  for (std::int64_t& peak : peaks) peak = peak * kCellTokens + kCellTokens / 2;
  return peaks;
}

}  // namespace longreach
