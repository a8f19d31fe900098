#include "engine/retrieval/key_sentences.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "engine/retrieval/ranking.h"

namespace longreach {
namespace {

// docs/retrieval.md has the evidence for these.
constexpr std::size_t kMostSentences = 32;
constexpr float kLogitOfAllTerms = 8;  // About the span of a reranker's.
// Sentences are read until they hold this much of the odds, and then for as long as they fit in so many
// bytes and each has the least share. One with less is far likelier to mislead than to help.
constexpr float kCondensedShare = 0.75F;
constexpr std::int64_t kCondensedBytes = 450;
constexpr float kLeastShare = 0.01F;
// So many more may come, each for this share of the question's terms.
constexpr int kMostComplements = 2;
constexpr float kLeastGain = 0.12F;

std::vector<KeySentence> sentences_of(std::string_view text, const Chunk& chunk) {
  const Extent heading = heading_of(text, chunk);
  std::vector<KeySentence> sentences;
  for_each_sentence(text, chunk.extent, [&](Extent sentence) {
    sentences.push_back({sentence, heading.end <= sentence.begin ? heading : Extent()});
  });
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
    for (const KeySentence& sentence : sentences_of(text, chunk)) {
      sentences.push_back(sentence);
      texts.emplace_back(sentence.extent.of(text));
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
  for (const KeySentence& sentence : sentences) {
    if (prompt.span_at(sentence.extent.begin).kind == Span::Kind::kTurn) continue;
    if (count-- == 0) break;
    budget -= tokens_in(prompt, sentence.extent);
    if (budget >= 0) quote.insert(0, unwrap(prompt.text, sentence.extent) + (quote.empty() ? "" : "\n"));
  }
  return quote;
}

std::vector<KeySentence> keep_sentences(std::string_view text, std::span<const KeySentence> ranked,
                                        std::span<const Passage> passages, const WeightedTerms& terms) {
  std::vector<KeySentence> kept;
  std::string words;
  const auto with = [&](const KeySentence& sentence) {
    return fmt::format("{}{} {} ", words, sentence.heading.of(text), sentence.extent.of(text));
  };
  float share = 0;
  std::int64_t bytes = 0;
  for (const KeySentence& sentence : ranked) {
    bytes += sentence.extent.end - sentence.extent.begin;
    if (share >= kCondensedShare && (bytes > kCondensedBytes || sentence.share < kLeastShare)) break;
    share += sentence.share;
    words = with(kept.emplace_back(sentence));
  }
  for (int round = 0; round < kMostComplements && !kept.empty(); ++round) {
    std::optional<KeySentence> best;
    float most = terms.share_in(words) + kLeastGain;
    for (const Passage& passage : passages) {
      for (const KeySentence& sentence : sentences_of(text, {passage.extent, passage.heading})) {
        const float covered = terms.share_in(with(sentence));
        if (covered > most) best = sentence;
        most = std::max(most, covered);
      }
    }
    if (!best) break;
    words = with(kept.emplace_back(*best));
  }
  return kept;
}

std::vector<Passage> join_sentences(const Prompt& prompt, const HeadingTokens& span_heading,
                                    std::span<const KeySentence> sentences, std::int64_t budget) {
  std::map<std::int64_t, std::size_t> ranks;  // By where each starts.
  for (std::size_t rank = 0; rank < sentences.size(); ++rank) {
    const auto& [extent, heading, share] = sentences[rank];
    budget -=
        tokens_in(prompt, extent) + tokens_in(prompt, heading) + span_heading(prompt.span_at(extent.begin));
    if (budget < 0) break;
    ranks.emplace(extent.begin, rank);
  }

  std::vector<RankedPassage> runs;
  for (const auto& [start, rank] : ranks) {
    const KeySentence& sentence = sentences[rank];
    const std::int64_t begin = start;
    const auto goes_on = [&](Extent last) {
      return is_blank(Extent{std::min(last.end, begin), begin}.of(prompt.text)) &&
             &prompt.span_at(last.begin) == &prompt.span_at(begin);
    };
    if (runs.empty() || !goes_on(runs.back().passage.extent))
      runs.push_back({rank, {sentence.extent, sentence.heading}});
    runs.back().rank = std::min(runs.back().rank, rank);
    runs.back().passage.extent.end = std::max(runs.back().passage.extent.end, sentence.extent.end);
  }
  std::vector<Passage> passages = best_first(std::move(runs));
  std::ranges::reverse(passages);
  return passages;
}

}  // namespace longreach
