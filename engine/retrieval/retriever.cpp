#include "engine/retrieval/retriever.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/prompt/message.h"
#include "engine/prompt/words.h"
#include "engine/retrieval/bm25.h"
#include "engine/retrieval/image_retriever.h"
#include "engine/retrieval/passages.h"
#include "engine/retrieval/ranking.h"
#include "engine/retrieval/thesaurus.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;

// On the tuning texts, this separates most unanswerable questions from most rightly answered ones.
constexpr float kLeastSupport = 0.67F;
// The sentences that are read twice may add the budget, divided by this.
constexpr std::int64_t kQuotesDivisor = 10;
// A follow-up says so little that other passages would lead a small model astray.
constexpr std::int64_t kFollowUpDivisor = 3;

// Hybrid search: BM25, the question's terms with their synonyms, and the model's attention, fused by rank.
class HybridSearch final : public Search {
 public:
  HybridSearch(Engine& engine, const Thesaurus& thesaurus, ImageIndex& index, const PromptMap& map,
               const Query& query, std::int64_t reread, const Context& text, const Observer& observer)
      : map_(map), query_(query), reread_(reread) {
    for (const Word& word : content_words(query.topic)) {
      if (synonyms_.size() < kMostLookUps) synonyms_[word.text] = thesaurus.synonyms(word.text);
    }
    const std::vector<Extent> pictures = pictures_of(map);
    if (reread > 0 && !query.keeps_its_pictures && !pictures.empty())
      images_.emplace(engine, index, map_, query);
    for (const models::LayerConfig& layer : engine.impl().config.layers)
      query_heads_ += layer.attention.heads.query_heads;
    if (!images_ || pictures.size() < map.documents.size()) measure_attention(text, observer);
    AttentionSettings settings = engine.impl().plan.settings;
    settings.mode = text.mode();
    candidates_.window_block =
        reach_of(settings, text.size() / kernels::kPageTokens, Purpose::kScratch).window_block;
  }

  Next next() const override {
    if (!ranked_) return Next::kScan;
    if (images_ && !images_->done()) return images_->has_chunk() ? Next::kForward : Next::kAdvance;
    return chosen_ ? Next::kDone : Next::kScan;
  }

  void scan() override {
    if (!std::exchange(ranked_, true)) rank();
    if (!images_ || images_->done()) choose();
  }

  void advance(const Observer& observer) override { images_->advance(terms_, observer); }
  Context::Chunk chunk() override { return images_->chunk(); }
  const Findings& findings() const override { return findings_; }

  std::optional<Support> check(std::string_view answer) const override {
    if (!found_by_words_) return std::nullopt;
    const float share = measure_support(map_, terms_, findings_.rereading.passages, answer);
    return Support{share, share < kLeastSupport};
  }

 private:
  void measure_attention(const Context& text, const Observer& observer) {
    const auto& [tokens, first, end] = query_.probe;
    std::vector<float>& scores = candidates_.attention;
    scores = Context(text).search(tokens, attention_weights(std::ssize(tokens), first, end), observer);
    scores.resize(text.size() / kBlockTokens);  // The other blocks hold the question.
    for (const Extent& hidden : map_.hidden) {
      const std::int64_t last =
          std::min(kernels::ceil_div(map_.token_at(hidden.end), kBlockTokens), std::ssize(scores));
      for (std::int64_t block = map_.token_at(hidden.begin) / kBlockTokens; block < last; ++block)
        scores[block] = 0;
    }
  }

  void rank() {
    terms_ = find_query_terms(map_, query_.topic, [&](std::string_view word) { return synonyms_[word]; });
    const std::vector<float> scores = score_query_terms(map_, terms_);
    Candidates candidates = std::move(candidates_);
    candidates.words = rank_by_bm25(map_, query_.topic);
    candidates.query_terms = best_tokens(scores);
    findings_.heat = profile_attention(map_, candidates);
    edge_ = find_edge(map_, query_.topic);
    findings_.spread_thin = !edge_ && is_spread_thin(candidates, query_heads_, terms_, scores);
    std::vector<std::int64_t>& hits = findings_.hits;
    hits = rank_hits(map_, candidates);
    drop_weak_hits(hits, terms_, scores);
    insert_hops(hits,
                follow_hops(map_, terms_, std::span(hits).first(std::min(std::ssize(hits), kSureHits))));
  }

  Rereading choose_text(std::int64_t budget) const {
    if (edge_) return {.passages = {*edge_}, .order = {*edge_}, .stands_alone = true};
    const std::vector<std::int64_t>& hits = findings_.hits;
    if (query_.follows_up()) {
      const std::vector<Extent> few = choose_passages(map_, hits, budget / kFollowUpDivisor);
      if (const std::optional<Extent> subject = find_subject(map_, terms_, few))
        return {few, reading_order(map_, few, hits), *subject};
    }
    std::vector<Extent> passages = choose_passages(map_, hits, budget);
    std::vector<Extent> order = reading_order(map_, passages, hits);
    // A small model answers from what it read last, so the likeliest sentences come once more.
    std::ranges::copy(find_quotes(map_, terms_, order, budget / kQuotesDivisor), std::back_inserter(order));
    return {std::move(passages), std::move(order)};
  }

  void choose() {
    chosen_ = true;
    const auto [pictures, text_tokens] = images_ ? images_->choice() : PictureChoice();
    Rereading& rereading = findings_.rereading;
    if (!pictures.empty()) {
      if (text_tokens > 0) rereading = choose_text(std::min(reread_, std::max(text_tokens, kLeastReread)));
      // They come last, next to the question.
      for (std::vector<Extent>* extents : {&rereading.passages, &rereading.order}) {
        std::erase_if(*extents, [&](const Extent& extent) { return is_picture(extent.of(map_.text)); });
        extents->insert(extents->end(), pictures.begin(), pictures.end());
      }
      std::ranges::sort(rereading.passages, {}, &Extent::begin);
      findings_.heat.clear();  // It did not choose them.
      findings_.spread_thin = asks_of_the_whole(query_.question) && query_.attached.empty();
    } else if (reread_ > 0) {
      rereading = choose_text(reread_);
      findings_.spread_thin |= asks_of_the_whole(query_.question);
      found_by_words_ = !edge_ && rereading.subject.begin == rereading.subject.end;
    }
    // The plan has RAM for one search of a text, and a batch of them may be waiting for their answers.
    keep_mentions_within(map_, rereading.passages, terms_);
    findings_.hits.resize(std::min(findings_.hits.size(), kKeptHits));
    findings_.hits.shrink_to_fit();
  }

  static constexpr std::size_t kKeptHits = 64;

  const PromptMap map_;
  const Query& query_;
  const std::int64_t reread_;
  std::int64_t query_heads_ = 0;
  std::map<std::string_view, std::vector<Synonym>> synonyms_;
  std::optional<ImageRetriever> images_;
  Candidates candidates_;
  std::vector<QueryTerm> terms_;
  std::optional<Extent> edge_;  // The text's first or last line, if just that is asked for.
  Findings findings_;
  bool ranked_ = false;
  bool chosen_ = false;
  bool found_by_words_ = false;
};

class HybridRetriever final : public Retriever {
 public:
  explicit HybridRetriever(Engine& engine)
      : engine_(engine), thesaurus_(engine.impl(), engine.impl().model.tokenizer), index_(engine.impl()) {}

  std::unique_ptr<Search> start(const Prompt& prompt, const Query& query, std::int64_t reread,
                                const Context& text, const Observer& observer) override {
    return std::make_unique<HybridSearch>(engine_, thesaurus_, index_, query.map(prompt), query, reread, text,
                                          observer);
  }

 private:
  Engine& engine_;
  Thesaurus thesaurus_;
  ImageIndex index_;
};

}  // namespace

std::unique_ptr<Retriever> make_retriever(Engine& engine) {
  return std::make_unique<HybridRetriever>(engine);
}

std::int64_t reread_budget(const models::DecoderConfig& config, std::optional<std::int64_t> asked,
                           std::optional<std::int64_t> trained_length) {
  // A larger model can tell more passages apart.
  const std::int64_t usual = config.hidden_size < 2048 ? 1280 : kLargestDefaultReread;
  return asked.value_or(trained_length ? std::clamp(*trained_length / 2, kLeastReread, usual) : usual);
}

std::int64_t retrieval_tokens(const models::DecoderConfig& config, std::int64_t reread,
                              std::int64_t text_tokens, const ImageLoad& images, std::int64_t framing) {
  // Breaks, headings and words that are cut anew add to the passages, but not as much again.
  return 2 * std::min(reread, text_tokens) + picture_scratch_tokens(config, images) + framing;
}

}  // namespace longreach
