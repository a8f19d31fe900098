#include "engine/retrieval/ranking.h"

#include <algorithm>
#include <functional>
#include <optional>

#include "engine/prompt/words.h"
#include "engine/retrieval/bm25.h"
#include "kernels/blocks.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;

// A block must be this many times hotter for a token of the question than for one around it.
constexpr float kBackgroundFactor = 3;
// Rank r of a list, from 0, is worth the list's worth / (kRankOffset + r). So few passages fit that the
// offset is small: the best of each list should be among them.
constexpr float kRankOffset = 2;
// Words find the most answers on a real book and none to a reworded question. Query terms find many of both.
constexpr float kWordsWorth = 0.7F;
constexpr float kTermsWorth = 1;
constexpr float kAttentionWorth = 0.7F;
// Nearness alone draws attention to the window, so it is ranked apart, and is worth less.
constexpr float kWindowWorth = 0.15F;
// A candidate's worth fades to nothing over this many cells, since each way of searching is off by some.
constexpr std::int64_t kSpreadCells = 5;
// The scores of query terms are trusted to drop hits only if this much of the question, by IDF, is quoted
// this near the best hits. Otherwise the answer may be one that only attention has found.
constexpr float kQuotedShare = 0.6F;
constexpr std::int64_t kQuoteTokens = 24;
// Of the best score. A fact that is worded as the answer is, with a key that differs in one word, has about
// 0.65.
constexpr float kLeastShare = 0.7F;

// The middles of blocks `first` up to `end`, highest score first.
std::vector<std::int64_t> rank_blocks(std::span<const float> scores, std::int64_t first, std::int64_t end) {
  if (first >= end) return {};
  std::vector<std::int64_t> tokens = find_peaks(scores.subspan(first, end - first), 0);
  for (std::int64_t& token : tokens) token = (first + token) * kBlockTokens + kBlockTokens / 2;
  return tokens;
}

// A high score beside a good hit only echoes that hit.
std::vector<float> summits_of(std::span<const float> scores) {
  std::vector<float> summits(scores.begin(), scores.end());
  for (std::size_t cell = 1; cell < scores.size(); ++cell) {
    if (scores[cell - 1] != scores[cell]) summits[scores[cell - 1] < scores[cell] ? cell - 1 : cell] = 0;
  }
  return summits;
}

// Each link costs a scan of the text, and a passage of those that are reread.
constexpr std::size_t kMostHops = 5;
// A term with more uses is a topic, and no link.
constexpr std::size_t kMostUses = 6;
constexpr std::int64_t kLinkTokens = 24;
// A mention this strong is the question's own word, or a close synonym.
constexpr float kStrong = 0.5F;

// The token that starts a word may also end the sentence before it.
Extent sentence_at(const PromptMap& prompt, std::int64_t token) {
  const Extent text = trim(prompt.text, prompt.extent_of(token, token + 1));
  return widen_to_sentences(prompt.text, {std::max(text.begin, text.end - 1), text.end});
}

// The use of the question's rarest word near any of `starts`. Synonyms do not count, since a word that the
// text lacks is the rarest of all.
std::optional<std::int64_t> key_mention(std::span<const QueryTerm> query_terms,
                                        std::span<const std::int64_t> starts) {
  std::optional<std::int64_t> best;
  float rarest = 0;
  for (const std::int64_t start : starts) {
    for (const QueryTerm& query_term : query_terms) {
      for (const Mention& mention : query_term.mentions) {
        if (query_term.idf <= rarest || !mention.literal || std::abs(mention.token - start) > kLinkTokens)
          continue;
        best = mention.token;
        rarest = query_term.idf;
      }
    }
  }
  return best;
}

// The summed IDF of the query terms that a sentence mentions strongly.
float relevance(const PromptMap& prompt, std::span<const QueryTerm> query_terms, const Extent& sentence) {
  const std::int64_t first = prompt.token_holding(sentence.begin);
  const std::int64_t end = prompt.token_at(sentence.end);
  const auto within = [&](const Mention& mention) {
    return mention.strength >= kStrong && first <= mention.token && mention.token < end;
  };
  float sum = 0;
  for (const QueryTerm& query_term : query_terms)
    sum += std::ranges::any_of(query_term.mentions, within) ? query_term.idf : 0;
  return sum;
}

// Nearness alone draws attention to the window, so its best block shows as no more than this, beside far
// ones.
constexpr float kWarmestWindow = 0.5F;
// For the mean head. On the tuning text, no question on the whole of it made a block hotter.
constexpr float kLeastAttention = 2.5e-4F;
constexpr float kLeastSaid = 0.6F;

float top_score(const Candidates& candidates, std::int64_t first, std::int64_t end) {
  float most = 0;
  // The first block draws attention that says nothing of its text.
  for (std::int64_t block = std::max<std::int64_t>(first, 1);
       block < std::min(end, std::ssize(candidates.attention)); ++block)
    most = std::max(most, candidates.attention[block]);
  return most;
}

}  // namespace

std::vector<float> attention_weights(std::int64_t tokens, std::int64_t first, std::int64_t end) {
  const auto share = [](std::int64_t count) {
    return 1 / static_cast<float>(std::max<std::int64_t>(count, 1));
  };
  std::vector<float> weights(tokens, -kBackgroundFactor * share(tokens - (end - first)));
  std::fill(weights.begin() + first, weights.begin() + end, share(end - first));
  return weights;
}

std::vector<std::int64_t> rank_hits(const PromptMap& prompt, const Candidates& candidates) {
  std::vector<float> scores(count_cells(prompt));
  const auto add_list = [&](std::span<const std::int64_t> tokens, float worth) {
    std::vector<float> best(scores.size());
    float rank = kRankOffset;
    for (const std::int64_t token : tokens) {
      for_cells_near(token, kSpreadCells - 1, std::ssize(best),
                     [&](std::int64_t cell, std::int64_t distance) {
                       const float away = static_cast<float>(distance) / kSpreadCells;
                       best[cell] = std::max(best[cell], worth / rank * (1 - away * away));
                     });
      ++rank;
    }
    std::ranges::transform(scores, best, scores.begin(), std::plus());
  };
  add_list(candidates.words, kWordsWorth);
  add_list(candidates.query_terms, kTermsWorth);
  // The first block draws attention that says nothing of its text.
  const std::int64_t blocks = std::ssize(candidates.attention);
  add_list(rank_blocks(candidates.attention, 1, std::min(candidates.window_block, blocks)), kAttentionWorth);
  add_list(rank_blocks(candidates.attention, std::max<std::int64_t>(candidates.window_block, 1), blocks),
           kWindowWorth);
  std::vector<std::int64_t> hits = best_tokens(summits_of(scores));
  // The last cell may be short.
  for (std::int64_t& hit : hits) hit = std::min(hit, prompt.tokens() - 1);
  return hits;
}

void drop_weak_hits(std::vector<std::int64_t>& hits, std::span<const QueryTerm> query_terms,
                    std::span<const float> scores) {
  if (std::ssize(hits) <= kSureHits) return;
  const auto sure = std::span(hits).first(kSureHits);
  const auto quotes = [&](const Mention& mention) {
    const auto near = [&](std::int64_t hit) { return std::abs(hit - mention.token) <= kQuoteTokens; };
    return mention.literal && std::ranges::any_of(sure, near);
  };
  float asked = 0;
  float quoted = 0;
  for (const QueryTerm& query_term : query_terms) {
    asked += query_term.idf;
    if (std::ranges::any_of(query_term.mentions, quotes)) quoted += query_term.idf;
  }
  if (quoted <= kQuotedShare * asked) return;

  const float least = kLeastShare * std::ranges::max(scores);
  const auto weak = [&](std::int64_t hit) {
    const std::int64_t first = std::max<std::int64_t>(hit / kCellTokens - kSpreadCells / 2, 0);
    return std::ranges::max(scores.subspan(first, std::min(kSpreadCells, std::ssize(scores) - first))) <
           least;
  };
  hits.erase(std::remove_if(hits.begin() + kSureHits, hits.end(), weak), hits.end());
}

void insert_hops(std::vector<std::int64_t>& hits, std::span<const std::int64_t> hops) {
  hits.insert(hits.begin() + std::min(kSureHits, std::ssize(hits)), hops.begin(), hops.end());
}

std::vector<std::int64_t> follow_hops(const PromptMap& prompt, std::span<const QueryTerm> query_terms,
                                      std::span<const std::int64_t> starts) {
  std::set<std::string> known;
  for (const QueryTerm& query_term : query_terms) known.insert(query_term.term);
  std::vector<Extent> visited;
  std::vector<std::int64_t> hops;
  for (std::optional<std::int64_t> at = key_mention(query_terms, starts); at && hops.size() < kMostHops;) {
    std::set<std::string> fresh;
    for (const Word& word : content_words(visited.emplace_back(sentence_at(prompt, *at)).of(prompt.text))) {
      if (known.insert(word.term).second) fresh.insert(word.term);
    }
    at.reset();
    float best = 0;
    for (const auto& [term, uses] : find_uses(prompt, fresh)) {
      if (uses.tokens.size() > kMostUses) continue;
      for (const std::int64_t use : uses.tokens) {
        const Extent sentence = sentence_at(prompt, use);
        const float worth = relevance(prompt, query_terms, sentence) / static_cast<float>(uses.tokens.size());
        if (worth <= best || std::ranges::find(visited, sentence) != visited.end()) continue;
        best = worth;
        at = use;
      }
    }
    if (at) hops.push_back(*at);
  }
  return hops;
}

std::vector<float> profile_attention(const PromptMap& prompt, const Candidates& candidates) {
  const std::int64_t blocks = std::max<std::int64_t>(prompt.tokens() / kernels::kBlockTokens, 1);
  std::vector<float> cells(std::min(blocks, kProfileCells));
  const float far = top_score(candidates, 0, candidates.window_block);
  const float near = top_score(candidates, candidates.window_block, blocks);
  const float near_unit = far > 0 ? std::max(far, near / kWarmestWindow) : near;
  for (std::int64_t block = 1; block < std::ssize(candidates.attention); ++block) {
    if (candidates.attention[block] <= 0) continue;
    float& cell = cells[block * std::ssize(cells) / blocks];
    cell = std::max(cell, candidates.attention[block] / (block < candidates.window_block ? far : near_unit));
  }
  return cells;
}

bool is_spread_thin(const Candidates& candidates, std::int64_t query_heads,
                    std::span<const QueryTerm> query_terms, std::span<const float> scores) {
  // Where all of the text is near, nothing is far enough to be missed.
  if (candidates.window_block <= 1 || scores.empty()) return false;
  float asked = 0;
  for (const QueryTerm& query_term : query_terms) asked += query_term.idf * query_term.idf;
  return top_score(candidates, 0, candidates.window_block) <
             kLeastAttention * static_cast<float>(query_heads) &&
         std::ranges::max(scores) <= kLeastSaid * asked;
}

}  // namespace longreach
