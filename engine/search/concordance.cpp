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
// The plan has room for a use in every so many tokens. Texts for which that is little are never thinned.
constexpr std::int64_t kTokensPerUse = 4;
constexpr std::int64_t kFewUses = 1 << 16;

// Keeps every other use of the commonest term, which says next to nothing. Returns how many it has dropped.
std::int64_t thin_commonest(std::map<std::string, Uses>& found) {
  const auto count = [](const auto& term) { return term.second.tokens.size(); };
  Uses& uses = std::ranges::max_element(found, {}, count)->second;
  const std::size_t before = uses.tokens.size();
  for (std::size_t i = 0; 2 * i < before; ++i) uses.tokens[i] = uses.tokens[2 * i];
  uses.tokens.resize((before + 1) / 2);
  uses.tokens.shrink_to_fit();
  uses.capitalised /= 2;
  uses.stride *= 2;
  return static_cast<std::int64_t>(before / 2);
}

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
  std::int64_t room = std::max(prompt.tokens() / kTokensPerUse, kFewUses);
  for_each_word(text, [&](Extent word) {
    Uses* uses = uses_of(word.of(text));
    if (uses == nullptr || prompt.hides(start + word.begin) || uses->seen++ % uses->stride != 0) return;
    uses->tokens.push_back(prompt.token_holding(start + word.begin));
    uses->capitalised += is_capitalised(word.of(text)) ? 1 : 0;
    if (--room <= 0) room += thin_commonest(found);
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
