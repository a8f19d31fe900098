#include "tools/eval/bm25.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace longreach::tools {
namespace {

// About as long as the passages that the engine rereads.
constexpr std::int64_t kPassageBytes = 256;
// The usual constants.
constexpr double kSaturation = 1.2;
constexpr double kLengthWeight = 0.75;

}  // namespace

Bm25::Bm25(std::string_view text) : text_(text) {
  for (std::int64_t begin = 0; begin < std::ssize(text);) {
    const std::int64_t least = std::min(begin + kPassageBytes, std::ssize(text));
    const std::int64_t end = std::max(least, widen_to_sentences(text, {begin, least}).end);
    Passage passage{longreach::trim(text, {begin, end})};
    for (const std::string& term : terms_in(passage.extent.of(text))) {
      std::vector<Posting>& postings = postings_[term];
      if (postings.empty() || postings.back().passage != passages_.size())
        postings.push_back({passages_.size()});
      ++postings.back().uses;
      ++passage.words;
    }
    passages_.push_back(passage);
    mean_words_ += static_cast<double>(passage.words);
    begin = end;
  }
  mean_words_ /= static_cast<double>(passages_.size());
}

std::vector<std::string> Bm25::search(std::string_view question, std::int64_t budget,
                                      const CountTokens& count) {
  const std::vector<std::string> asked = terms_in(question);
  const std::set terms(asked.begin(), asked.end());
  std::vector<double> scores(passages_.size());
  for (const std::string& term : terms) {
    const auto found = postings_.find(term);
    if (found == postings_.end()) continue;
    const auto having = static_cast<double>(found->second.size());
    const double idf = std::log(1 + (static_cast<double>(passages_.size()) - having + 0.5) / (having + 0.5));
    for (const auto& [passage, uses] : found->second) {
      const double length =
          1 - kLengthWeight + kLengthWeight * static_cast<double>(passages_[passage].words) / mean_words_;
      scores[passage] += idf * static_cast<double>(uses) * (kSaturation + 1) /
                         (static_cast<double>(uses) + kSaturation * length);
    }
  }
  std::vector<std::size_t> order(passages_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) { return scores[a] > scores[b]; });

  std::vector<std::string> best;
  for (auto passage = order.begin(); passage != order.end() && budget > 0; ++passage) {
    Extent extent = passages_[*passage].extent;
    const std::int64_t tokens = count(extent.of(text_));
    if (tokens > budget)
      extent = widen_to_characters(
          text_, {extent.begin, extent.begin + (extent.end - extent.begin) * budget / tokens});
    budget -= tokens;
    best.push_back(unwrap(text_, extent));
  }
  std::ranges::reverse(best);
  return best;
}

}  // namespace longreach::tools
