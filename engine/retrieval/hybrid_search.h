#pragma once

#include <optional>
#include <vector>

#include "engine/retrieval/image_retriever.h"
#include "engine/retrieval/passages.h"
#include "engine/retrieval/ranking.h"
#include "engine/retrieval/retrieval_heads.h"
#include "engine/retrieval/retriever.h"

namespace longreach {

// BM25, embeddings and the model's attention each score the chunks. The best by their sum go to a reranker,
// and a second search starts from its choice.
class HybridSearch final : public Search {
 public:
  // All must outlive it.
  struct Dependencies {
    Engine& engine;
    TextIndex& index;
    ImageIndex& images;
    RetrievalHeads& heads;
    const Prompt& prompt;
    const Query& query;
  };

  HybridSearch(const Dependencies& with, const Retrieval& retrieval, const Context& text,
               const Observer& observer);

  Next next() const override;
  void scan() override;
  void advance(const Observer& observer) override;
  Context::Chunk chunk() override { return images_->chunk(); }
  const Findings& findings() const override { return findings_; }
  Verdict check(std::string_view answer, std::span<const float> log_probabilities) const override;

 private:
  enum class Stage : std::uint8_t { kEmbed, kFuse, kRerank, kPictures, kChoose, kScore, kDone };

  void measure_attention(const Context& text, const Observer& observer);
  // Of the chunks that may be sources.
  std::vector<std::size_t> top(Scores scores, std::size_t count) const;
  void fuse();
  std::vector<std::size_t> rank(const WeightedTerms& weighted);
  bool asks_by_position() const;
  void add_by_position(std::vector<std::size_t>& ranked) const;
  HeadingTokens heading_tokens() const;
  void choose();
  void score_passages();
  void pick_sentences();

  const Dependencies with_;
  const Retrieval retrieval_;
  const PromptMap map_;
  const std::vector<Term> terms_;  // Of the topic, each once.
  Stage stage_ = Stage::kEmbed;
  std::optional<ImageRetriever> images_;
  std::vector<float> embedding_;
  Scores fused_;
  std::vector<std::size_t> candidates_;
  std::vector<float> logits_;  // The reranker's, for each of those.
  std::vector<float> sums_;    // Of that and the fused score.
  Findings findings_;
};

}  // namespace longreach
