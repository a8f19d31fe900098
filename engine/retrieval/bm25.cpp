#include "engine/retrieval/bm25.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <string>
#include <unordered_map>

#include "engine/prompt/words.h"

// The weights and distances here were tuned on benchmarks/moby-dick-tuning.jsonl, and on questions about
// another novel and some licences.
namespace longreach {
namespace {

// Most of a text's words are repeats of this many, which are stemmed only once.
constexpr std::size_t kRemembered = 1 << 15;
constexpr std::int64_t kStretchTokens = 64;
// Hits this near each other would be read as one passage.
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

std::vector<std::int64_t> find_peaks(std::span<const float> scores, std::int64_t radius) {
  const std::int64_t size = std::ssize(scores);
  std::vector<std::int64_t> order;
  for (std::int64_t i = 0; i < size; ++i) {
    if (scores[i] > 0) order.push_back(i);
  }
  std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) { return scores[a] > scores[b]; });

  std::vector<std::int64_t> peaks;
  std::vector<bool> near_a_peak(size);
  for (const std::int64_t i : order) {
    if (near_a_peak[i]) continue;
    peaks.push_back(i);
    std::fill(near_a_peak.begin() + std::max<std::int64_t>(i - radius, 0),
              near_a_peak.begin() + std::min(i + radius + 1, size), true);
  }
  return peaks;
}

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

float idf(const PromptMap& prompt, const Uses& uses) {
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

std::vector<std::int64_t> rank_by_bm25(const PromptMap& prompt, std::string_view question) {
  const Terms terms = terms_of(question);
  std::map<std::string, Uses> found = find_uses(prompt, terms);
  const auto name_term = found.extract(kNameTerm);

  const std::int64_t cells = count_cells(prompt);
  std::vector<float> scores(cells);
  for (const auto& [term, uses] : found) add_nearness(uses, idf(prompt, uses), scores);
  // Names of every kind stand near the word "name", so it has no say in which are boosted.
  const std::vector<float> boosts = name_boosts(prompt, scores, terms);
  if (name_term) add_nearness(name_term.mapped(), kNameTermWeight * idf(prompt, name_term.mapped()), scores);
  for (std::int64_t cell = 0; cell < cells; ++cell) scores[cell] *= boosts[cell];
  return best_tokens(scores);
}

}  // namespace longreach
