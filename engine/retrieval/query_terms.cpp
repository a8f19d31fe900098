#include "engine/retrieval/query_terms.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/prompt/words.h"
#include "engine/retrieval/bm25.h"

namespace longreach {
namespace {

// Weaker mentions change no ranking, and are most of all mentions.
constexpr float kLeastStrength = 0.05F;
// Some synonym of each word is nearly everywhere, so they must meet within a sentence to mean much.
constexpr float kTermSentenceTokens = 18;
constexpr float kTermParagraphTokens = 100;
constexpr float kTermParagraphShare = 0.1F;
constexpr std::int64_t kTermReachCells = 256 / kCellTokens;

float square(float x) { return x * x; }

// A mention counts fully beside the answer, and for a third at this distance.
constexpr float kThirdAtTokens = 40;
constexpr std::int64_t kReachTokens = 128;
// A term of an answer that is in one stretch in twenty, or fewer, shows where the answer came from.
constexpr float kTellingIdf = 3;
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
  const float telling = std::min(kTellingIdf, idf(prompt, {.tokens = {0}}));
  for (const std::string& term : terms) {
    const float strength = std::pow(std::min(idf(prompt, found[term]), telling), 2.0F);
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

std::vector<QueryTerm> find_query_terms(const PromptMap& prompt, std::string_view question,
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
  std::vector<QueryTerm> query_terms;
  for (std::size_t i = 0; i < words.size(); ++i) {
    QueryTerm& query_term =
        query_terms.emplace_back(QueryTerm{words[i].term, idf(prompt, found[words[i].term])});
    std::vector<std::pair<const Uses*, Mention>> kept;
    std::size_t mentions = 0;
    for (const auto& [term, likeness] : likenesses[i]) {
      const Uses& uses = found[term];
      // A common word says little, however like a rare one it is.
      const float strength = likeness * square(std::min(idf(prompt, uses) / query_term.idf, 1.0F));
      if (strength < kLeastStrength) continue;
      kept.emplace_back(&uses, Mention{0, strength, term == query_term.term});
      mentions += uses.tokens.size();
    }
    // Every token may be one, and a vector that grows holds them twice.
    query_term.mentions.reserve(mentions);
    for (const auto& [uses, mention] : kept) {
      for (const std::int64_t token : uses->tokens)
        query_term.mentions.push_back({token, mention.strength, mention.literal});
    }
  }
  return query_terms;
}

std::vector<float> score_query_terms(const PromptMap& prompt, std::span<const QueryTerm> query_terms) {
  std::array<float, kTermReachCells + 1> fading{};
  for (std::int64_t cell = 0; cell <= kTermReachCells; ++cell) {
    const auto tokens = static_cast<float>(cell * kCellTokens);
    fading[cell] = std::exp(-square(tokens / kTermSentenceTokens)) +
                   kTermParagraphShare * std::exp(-tokens / kTermParagraphTokens);
  }
  std::vector<float> scores(count_cells(prompt));
  for (const QueryTerm& query_term : query_terms) {
    std::vector<float> best(scores.size());
    for (const Mention& mention : query_term.mentions) {
      for_cells_near(mention.token, kTermReachCells, std::ssize(best),
                     [&](std::int64_t cell, std::int64_t distance) {
                       best[cell] = std::max(best[cell], mention.strength * fading[distance]);
                     });
    }
    for (std::size_t cell = 0; cell < scores.size(); ++cell)
      scores[cell] += square(query_term.idf) * best[cell];
  }
  return scores;
}

void keep_mentions_within(const PromptMap& prompt, std::span<const Extent> passages,
                          std::span<QueryTerm> query_terms) {
  for (QueryTerm& query_term : query_terms) {
    std::erase_if(query_term.mentions,
                  [&](const Mention& mention) { return !within(prompt, passages, mention.token); });
    query_term.mentions.shrink_to_fit();
  }
}

float measure_support(const PromptMap& prompt, std::span<const QueryTerm> query_terms,
                      std::span<const Extent> passages, std::string_view answer) {
  Terms added = terms_of(answer);
  for (const Word& word : content_words("yes no not")) added.erase(word.term);
  for (const QueryTerm& query_term : query_terms) added.erase(query_term.term);
  const std::vector<Mention> echoes = find_echoes(prompt, passages, added);

  float said = 0;
  float quoted = 0;  // Of that, in the question's own words.
  float missed = 0;
  for (const QueryTerm& query_term : query_terms) {
    Mention best;
    for (Mention mention : query_term.mentions) {
      if (!within(prompt, passages, mention.token)) continue;
      if (!added.empty()) mention.strength *= nearness(echoes, mention.token);
      if (mention.strength > best.strength) best = mention;
    }
    said += query_term.idf * best.strength;
    quoted += best.literal ? query_term.idf * best.strength : 0;
    missed += query_term.idf * (1 - best.strength);
  }
  if (said == 0) return query_terms.empty() ? 1 : 0;
  return said / (said + missed * std::lerp(kMissedInParaphrase, 1.0F, quoted / said));
}

}  // namespace longreach
