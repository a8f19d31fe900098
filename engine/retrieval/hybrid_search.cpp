#include "engine/retrieval/hybrid_search.h"

#include <algorithm>
#include <cmath>

#include "engine/retrieval/attention_search.h"
#include "engine/retrieval/key_sentences.h"
#include "engine/retrieval/passages.h"
#include "engine/retrieval/support.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;

// docs/retrieval.md has the evidence for these.
constexpr float kAttentionWeight = 0.3F;  // Beside 1 for each of BM25 and the embeddings.
constexpr float kFusedNeighbourShare = 0.3F;
constexpr std::size_t kCandidates = 24;
constexpr float kFusedWeight = 0.75F;     // Beside the reranker's logit.
constexpr float kNeighbourShare = 0.15F;  // Of the odds.
constexpr std::size_t kHopRanks[] = {3, 6};
constexpr std::size_t kQuotedSentences = 2;
// No candidate bears on the question below this logit, or without a reranker if no term is so rare among the
// chunks.
constexpr float kLeastLogit = -3;
constexpr std::int64_t kRareOneIn = 8;
// A chunk fits a question about as well as the best if it has this share of that one's fused score.
constexpr float kNearBest = 0.7F;

constexpr std::size_t kHeatCells = 64;

}  // namespace

HybridSearch::HybridSearch(const Dependencies& with, const Retrieval& retrieval, const Context& text,
                           const Observer& observer)
    : with_(with),
      retrieval_(retrieval),
      map_(with.query.map(with.prompt)),
      terms_(distinct_terms(with.query.topic.words)),
      fused_(with.index.chunks().size()) {
  if (with.query.topic.intent == Intent::kChat) {
    stage_ = Stage::kDone;
    findings_.relevant = false;
    return;
  }
  if (retrieval.use == Retrieval::Use::kReread && !with.query.keeps_its_pictures &&
      !pictures_of(map_).empty())
    images_.emplace(with.engine, with.images, map_, with.query);
  // A citation is not worth a pass of the model.
  if (text.size() >= kLeastAttendedTokens && !with.index.chunks().empty() &&
      retrieval.use != Retrieval::Use::kCite)
    measure_attention(text, observer);
}

void HybridSearch::measure_attention(const Context& text, const Observer& observer) {
  const std::vector<float> blocks = question_attention(with_.heads, text, with_.query.probe, observer);
  const std::span<const Chunk> chunks = with_.index.chunks();
  Scores scores(chunks.size());
  for (std::int64_t block = 1; block < std::ssize(blocks); ++block) {
    const std::int64_t byte = map_.extent_of(block * kBlockTokens + kBlockTokens / 2, 0).begin;
    const auto chunk =
        std::ranges::upper_bound(chunks, byte, {}, [](const Chunk& one) { return one.extent.end; });
    if (chunk != chunks.end())
      scores[chunk - chunks.begin()] = std::max(scores[chunk - chunks.begin()], blocks[block]);
  }
  for (float& score : scores) score = std::sqrt(score);  // It is the square of a probability.
  add_standardized(scores, kAttentionWeight, 1e-6F, false, fused_);
}

Search::Next HybridSearch::next() const {
  if (stage_ == Stage::kDone) return Next::kDone;
  if (stage_ == Stage::kPictures && images_->has_chunk()) return Next::kForward;
  return stage_ == Stage::kFuse || stage_ == Stage::kChoose ? Next::kScan : Next::kAdvance;
}

void HybridSearch::advance(const Observer& observer) {
  observer.progress({longreach::Stage::kAnswer, {}, 0, 0});
  if (stage_ == Stage::kEmbed) {
    if (!with_.query.hurried && with_.index.unembedded_bytes() > 0) return with_.index.embed_some();
    for (std::vector<float>& only : with_.engine.embed({&with_.query.topic.words, 1}, true))
      embedding_ = std::move(only);
    stage_ = Stage::kFuse;
  } else if (stage_ == Stage::kRerank) {
    std::vector<std::string> texts;
    texts.reserve(candidates_.size());
    for (const std::size_t chunk : candidates_) texts.push_back(with_.index.text_of(chunk));
    logits_ = with_.engine.rerank(with_.query.topic.words, texts);
    stage_ = images_ ? Stage::kPictures : Stage::kChoose;
  } else if (stage_ == Stage::kPictures) {
    float known = 0;  // How far the terms that the text has outweigh the others.
    for (const Term term : terms_)
      known += (with_.index.count(term) > 0 ? 1.0F : -1.0F) * with_.index.idf(term);
    images_->advance(known > 0, observer);
    if (images_->done()) stage_ = Stage::kChoose;
  } else {
    score_passages();
    pick_sentences();
    stage_ = Stage::kDone;
  }
}

void HybridSearch::scan() {
  stage_ == Stage::kFuse ? fuse() : choose();
  stage_ = stage_ == Stage::kFuse ? Stage::kRerank : Stage::kScore;
}

std::vector<std::size_t> HybridSearch::top(Scores scores, std::size_t count) const {
  for (std::size_t chunk = 0; chunk < scores.size(); ++chunk) {
    if (!overlaps(with_.query.searched, with_.index.chunks()[chunk].extent)) scores[chunk] = kExcluded;
  }
  return best_of(scores, count);
}

void HybridSearch::fuse() {
  add_standardized(with_.index.bm25(terms_), 1, 1, false, fused_);
  // A follow-up's own words count for more than those that it leans on.
  if (with_.query.follows_up())
    add_standardized(with_.index.bm25(distinct_terms(with_.query.question)), 1, 1, false, fused_);
  if (!embedding_.empty()) add_standardized(with_.index.similarities(embedding_), 1, 1e-3F, true, fused_);
  add_neighbours(kFusedNeighbourShare, fused_);
  candidates_ = top(fused_, kCandidates);
}

// Enough chunks to fill the budget, the best first. Some may come twice.
std::vector<std::size_t> HybridSearch::rank(const WeightedTerms& weighted) {
  constexpr std::int64_t kShortChunkTokens = 16;
  if (candidates_.empty()) return {};
  for (std::size_t i = 0; i < candidates_.size(); ++i)
    sums_.push_back(kFusedWeight * fused_[candidates_[i]] + (logits_.empty() ? 0 : logits_[i]));
  const Scores own_odds = odds_of(sums_);
  Scores odds(fused_.size());
  findings_.heat.resize(kHeatCells);
  // Named documents come first, and their caller maps them alone.
  const std::span<const Span> spans = with_.prompt.spans;
  const std::int64_t named =
      std::ranges::find_if(spans, [](const Span& span) { return !span.document; }) - spans.begin();
  const std::size_t heated_bytes = named > 0 ? with_.prompt.extents[named - 1].end : map_.text.size();
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    odds[candidates_[i]] = own_odds[i];
    const std::size_t cell = with_.index.chunks()[candidates_[i]].extent.begin * kHeatCells / heated_bytes;
    if (cell < kHeatCells) findings_.heat[cell] = std::max(findings_.heat[cell], own_odds[i]);
  }
  const std::vector<std::size_t> hits = top(odds, std::min(kFocusHits, candidates_.size()));
  for (const std::size_t chunk : hits) {
    const Extent sentence = best_sentence(map_.text, with_.index.chunks()[chunk].extent, weighted);
    findings_.hits.push_back(map_.token_holding((sentence.begin + sentence.end) / 2));
  }
  const auto is_rare = [&](Term term) {
    const std::int64_t having = with_.index.count(term);
    return having == 1 || (having > 0 && having * kRareOneIn <= std::ssize(fused_));
  };
  findings_.relevant =
      logits_.empty() ? std::ranges::any_of(terms_, is_rare) : std::ranges::max(logits_) >= kLeastLogit;

  add_neighbours(kNeighbourShare, odds);
  std::ranges::replace(odds, 0.0F, kExcluded);
  std::vector<std::size_t> ranked = top(std::move(odds), 3 * kCandidates);
  std::vector<std::size_t> hops = top(second_hop(with_.index, terms_, hits.front()), kCandidates);
  for (const std::size_t rank : kHopRanks) {
    const auto place = ranked.begin() + static_cast<std::ptrdiff_t>(std::min(rank, ranked.size()));
    std::erase_if(hops, [&](std::size_t chunk) { return std::find(ranked.begin(), place, chunk) != place; });
    if (!hops.empty()) ranked.insert(place, hops.front());
  }
  add_by_position(ranked);
  std::ranges::copy(top(fused_, retrieval_.tokens / kShortChunkTokens), std::back_inserter(ranked));
  return ranked;
}

bool HybridSearch::asks_by_position() const {
  return with_.query.topic.intent == Intent::kLatest || with_.query.topic.intent == Intent::kEarliest;
}

// A question on what came last gets the end of the text, and the last chunk that fits its words. One on what
// came first gets the like. Where nothing matches, it may be either.
void HybridSearch::add_by_position(std::vector<std::size_t>& ranked) const {
  const Intent intent = with_.query.topic.intent;
  const bool asked = asks_by_position();
  if (!asked && findings_.relevant) return;
  const bool documents = std::ranges::any_of(with_.query.searched, [&](const Extent& extent) {
    return with_.prompt.span_at(extent.begin).kind != Span::Kind::kTurn;
  });
  const auto outermost = [&](bool last, float least_score, std::size_t count) {
    Scores scores(fused_.size());
    for (std::size_t chunk = 0; chunk < scores.size(); ++chunk) {
      const bool aside = documents && with_.prompt.span_at(with_.index.chunks()[chunk].extent.begin).kind ==
                                          Span::Kind::kTurn;
      scores[chunk] = aside || fused_[chunk] < least_score
                          ? kExcluded
                          : static_cast<float>(chunk) * (last ? 1.0F : -1.0F);
    }
    return top(std::move(scores), count);
  };
  const auto insert = [&](std::size_t rank, const std::vector<std::size_t>& chunks) {
    ranked.insert(ranked.begin() + static_cast<std::ptrdiff_t>(std::min(rank, ranked.size())), chunks.begin(),
                  chunks.end());
  };
  if (!asked) {
    insert(2, outermost(false, kExcluded, 1));
    return insert(logits_.empty() ? 0 : 2, outermost(true, kExcluded, 1));
  }
  insert(1, outermost(intent == Intent::kLatest, kNearBest * fused_[candidates_.front()], 1));
  insert(findings_.relevant ? 1 : 0, outermost(intent == Intent::kLatest, kExcluded, 2));
}

HeadingTokens HybridSearch::heading_tokens() const {
  return [this](const Span& span) {
    const bool written = with_.query.several_documents || span.kind == Span::Kind::kTurn;
    return written ? std::ssize(with_.engine.impl().model.tokenizer.encode(span.heading)) : 0;
  };
}

void HybridSearch::choose() {
  const Query& query = with_.query;
  findings_.spread_thin = retrieval_.use == Retrieval::Use::kReread && needs_whole_text(query.topic.intent);
  const WeightedTerms weighted(with_.index, terms_);
  const std::vector<std::size_t> ranked = rank(weighted);
  if (retrieval_.use == Retrieval::Use::kFocus) return;

  const auto [pictures, text_tokens] = images_ ? images_->choice() : PictureChoice();
  const std::int64_t budget =
      pictures.empty() ? retrieval_.tokens : std::min(retrieval_.tokens, std::max(text_tokens, kLeastReread));
  if (pictures.empty() || text_tokens > 0)
    findings_.passages =
        choose_passages(with_.index, with_.prompt, heading_tokens(), ranked, weighted, budget);
  // A small model answers from what it read last.
  findings_.reading.assign(findings_.passages.rbegin(), findings_.passages.rend());
  if (pictures.empty() && (asks_by_position() || !findings_.relevant || map_.tokens() <= budget))
    std::ranges::sort(findings_.reading, {}, [](const Passage& passage) { return passage.extent.begin; });
  for (auto best = findings_.passages.begin(); const Extent& picture : pictures) {
    best = findings_.passages.insert(best, {picture}) + 1;
    findings_.reading.push_back({picture});
  }
  if (pictures.empty()) return;
  findings_.heat.clear();
  findings_.spread_thin &= query.attached.empty();
}

// A passage scores as the best of its candidates, and one without any is put to the reranker now.
void HybridSearch::score_passages() {
  if (logits_.empty()) return;
  std::vector<Passage*> unscored;
  std::vector<std::string> texts;
  for (Passage& passage : findings_.passages) {
    for (std::size_t i = 0; i < candidates_.size(); ++i) {
      if (overlaps({&passage.extent, 1}, with_.index.chunks()[candidates_[i]].extent))
        passage.score = std::max(passage.score.value_or(0), sigmoid(logits_[i]));
    }
    if (passage.score || is_picture(passage.extent.of(map_.text)) || unscored.size() == kCandidates) continue;
    unscored.push_back(&passage);
    texts.emplace_back(passage.extent.of(map_.text));
  }
  for (auto passage = unscored.begin();
       const float logit : with_.engine.rerank(with_.query.topic.words, texts))
    (*passage++)->score = sigmoid(logit);
}

// Among sentences that look alike, a model loses the one that matters.
void HybridSearch::pick_sentences() {
  const std::span<const Passage> passages = findings_.passages;
  if (!findings_.relevant || asks_by_position() || passages.empty() ||
      is_picture(passages.front().extent.of(map_.text)))
    return;
  std::vector<ScoredChunk> chunks;
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    const Chunk& chunk = with_.index.chunks()[candidates_[i]];
    const auto holds = [&](const Passage& passage) {
      return passage.extent.begin <= chunk.extent.begin && chunk.extent.end <= passage.extent.end;
    };
    if (std::ranges::any_of(passages, holds)) chunks.push_back({chunk, sums_[i]});
  }
  const Topic& topic = with_.query.topic;
  const WeightedTerms weighted(with_.index, terms_);
  const std::vector<KeySentence> sentences =
      rank_sentences(with_.engine, map_.text, std::move(chunks), topic.words, weighted);
  // Words alone are too unsure a guide to leave the rest out.
  if (retrieval_.condenses && !logits_.empty() && map_.tokens() > retrieval_.tokens &&
      (topic.intent == Intent::kLookup || topic.intent == Intent::kFollowUp)) {
    std::vector<Passage> few =
        join_sentences(with_.prompt, heading_tokens(),
                       keep_sentences(map_.text, sentences, passages, weighted), retrieval_.tokens);
    if (!few.empty()) {
      findings_.reading = std::move(few);
      return;
    }
  }
  findings_.quote =
      quote_sentences(with_.prompt, sentences, logits_.empty() ? 1 : kQuotedSentences, retrieval_.tokens / 2);
}

Verdict HybridSearch::check(std::string_view answer, std::span<const float> log_probabilities) const {
  const std::vector<Passage>& passages = findings_.passages;
  if (passages.empty() || is_picture(passages.front().extent.of(map_.text))) return {};
  // Without a reranker, a usual logit of each kind stands in.
  const float logit = !logits_.empty()     ? std::ranges::max(logits_)
                      : findings_.relevant ? -kLeastLogit
                                           : 2 * kLeastLogit;
  Verdict verdict = judge(
      with_.index, map_.text, findings_.reading,
      {with_.query.question, answer, log_probabilities, logit, is_small_reader(with_.engine.impl().config)});
  const Extent used = findings_.reading[verdict.used.value_or(0)].extent;
  const auto holds = [&](const Passage& passage) { return overlaps({&passage.extent, 1}, used); };
  verdict.used = std::ranges::find_if(passages, holds) - passages.begin();
  // An essay or a summary on a text that the model sees whole need not follow any passage.
  const Intent intent = with_.query.topic.intent;
  verdict.doubtful &= retrieval_.use == Retrieval::Use::kReread
                          ? intent != Intent::kText
                          : asks(with_.query.question) && !needs_whole_text(intent);
  return verdict;
}

}  // namespace longreach
