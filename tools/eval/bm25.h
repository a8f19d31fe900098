#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/text.h"
#include "tools/eval/haystack.h"

namespace longreach::tools {

// The baseline: textbook BM25 over passages of whole sentences, with none of the engine's own ranking. The
// text must outlive it.
class Bm25 {
 public:
  explicit Bm25(std::string_view text);

  // The best passages that fill `budget` tokens, with the best last. The worst is cut to fit. Wrapped lines
  // are joined, as in the engine's passages.
  std::vector<std::string> search(std::string_view question, std::int64_t budget, const CountTokens& count);

 private:
  struct Passage {
    Extent extent;
    std::int64_t words = 0;
  };
  struct Posting {
    std::size_t passage = 0;
    std::int64_t uses = 0;
  };

  std::string_view text_;
  std::vector<Passage> passages_;
  std::unordered_map<std::string, std::vector<Posting>> postings_;
  double mean_words_ = 0;
};

}  // namespace longreach::tools
