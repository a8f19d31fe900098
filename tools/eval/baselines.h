#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/engine.h"
#include "engine/text.h"
#include "tools/eval/haystack.h"

namespace longreach::tools {

// Two usual ways to search passages of whole sentences, with none of the engine's own ranking. Both give
// passages with the best first. The text must outlive it.
class Baselines {
 public:
  explicit Baselines(std::string_view text);

  // Textbook BM25.
  std::vector<Extent> bm25(std::string_view question) const;
  // Ordinary retrieval: that and the engine's embedder, fused by rank, and then its reranker on the best 30.
  std::vector<Extent> retrieve(const std::string& question, Engine& engine);

 private:
  struct Passage {
    Extent extent;
    std::int64_t words = 0;
  };
  struct Posting {
    std::size_t passage = 0;
    std::int64_t uses = 0;
  };

  std::vector<double> bm25_scores(std::string_view question) const;
  std::vector<Extent> extents_of(std::span<const std::size_t> order) const;

  std::string_view text_;
  std::vector<Passage> passages_;
  std::unordered_map<std::string, std::vector<Posting>> postings_;
  double mean_words_ = 0;
  std::vector<std::vector<float>> embeddings_;
};

// The first passages that fill `budget` tokens. The last is cut to fit.
std::vector<Extent> fill_budget(std::string_view text, std::span<const Extent> ranked, std::int64_t budget,
                                const CountTokens& count);

}  // namespace longreach::tools
