#include "engine/retrieval/key_sentences.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "engine/retrieval/passages.h"
#include "engine/retrieval/ranking.h"

namespace longreach {
namespace {

// docs/retrieval.md has the evidence for these.
constexpr std::size_t kMostSentences = 32;
constexpr float kLogitOfAllTerms = 8;  // About the span of a reranker's.
// Sentences are read until they hold this much of the odds, and then for as long as they fit in so many
// bytes.
constexpr float kCondensedShare = 0.75F;
constexpr std::int64_t kCondensedBytes = 450;

std::vector<Extent> sentences_or_lines(std::string_view text, Extent chunk) {
  if (unwrap(text, chunk) != chunk.of(text)) return split_sentences(text, chunk);
  std::vector<Extent> sentences;
  for (const Extent& line : lines_of(text, chunk))
    std::ranges::copy(split_sentences(text, line), std::back_inserter(sentences));
  return sentences;
}

std::int64_t tokens_in(const Prompt& prompt, Extent extent) {
  return prompt.map().token_at(extent.end) - prompt.map().token_at(extent.begin);
}

}  // namespace

std::vector<KeySentence> rank_sentences(Engine& engine, std::string_view text,
                                        std::vector<ScoredChunk> chunks, std::string_view question,
                                        const WeightedTerms& terms) {
  std::ranges::stable_sort(chunks, std::greater(), &ScoredChunk::logit);
  std::vector<KeySentence> sentences;
  std::vector<std::string> texts;
  Scores logits;
  for (const auto& [chunk, logit] : chunks) {
    if (sentences.size() >= kMostSentences) break;
    for (const Extent& sentence : sentences_or_lines(text, chunk.extent)) {
      sentences.push_back({sentence, chunk.heading});
      texts.emplace_back(sentence.of(text));
      logits.push_back(logit);
    }
  }
  const std::vector<float> own = engine.rerank(question, texts);
  for (std::size_t i = 0; i < texts.size(); ++i)
    logits[i] += own.empty() ? kLogitOfAllTerms * terms.share_in(texts[i]) : own[i];

  const Scores odds = odds_of(logits);
  const float total = std::reduce(odds.begin(), odds.end());
  for (std::size_t i = 0; i < odds.size(); ++i) sentences[i].share = odds[i] / total;
  std::ranges::stable_sort(sentences, std::greater(), &KeySentence::share);
  return sentences;
}

std::string quote_sentences(const Prompt& prompt, std::span<const KeySentence> sentences, std::size_t count,
                            std::int64_t budget) {
  std::string quote;
  // It would only say the passages twice.
  if (sentences.size() <= count) return quote;
  for (const KeySentence& sentence : sentences.first(count)) {
    if (prompt.span_at(sentence.extent.begin).kind == Span::Kind::kTurn) continue;
    budget -= tokens_in(prompt, sentence.extent);
    if (budget >= 0) quote.insert(0, unwrap(prompt.text, sentence.extent) + (quote.empty() ? "" : "\n"));
  }
  return quote;
}

std::vector<Passage> condense(const Prompt& prompt, std::span<const KeySentence> sentences,
                              std::int64_t budget) {
  std::map<std::int64_t, std::size_t> ranks;  // By where each starts.
  float share = 0;
  std::int64_t bytes = 0;
  for (const auto& [extent, heading, own_share] : sentences) {
    bytes += extent.end - extent.begin;
    budget -= tokens_in(prompt, extent) + tokens_in(prompt, heading);
    if (budget < 0 || (share >= kCondensedShare && bytes > kCondensedBytes)) break;
    share += own_share;
    ranks.emplace(extent.begin, ranks.size());
  }

  std::vector<RankedPassage> runs;
  for (const auto& [begin, rank] : ranks) {
    const KeySentence& sentence = sentences[rank];
    if (runs.empty() || !is_blank(Extent{runs.back().passage.extent.end, begin}.of(prompt.text)))
      runs.push_back({rank, {sentence.extent, sentence.heading}});
    runs.back().rank = std::min(runs.back().rank, rank);
    runs.back().passage.extent.end = sentence.extent.end;
  }
  std::vector<Passage> passages = best_first(std::move(runs));
  std::ranges::reverse(passages);
  return passages;
}

}  // namespace longreach
