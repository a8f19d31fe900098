#include "tools/eval/baselines.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

#include "tools/process.h"

namespace longreach::tools {
namespace {

// About as long as the passages that the engine rereads.
constexpr std::int64_t kPassageBytes = 256;
// The usual constants.
constexpr double kSaturation = 1.2;
constexpr double kLengthWeight = 0.75;
constexpr double kRankOffset = 60;
constexpr std::size_t kReranked = 30;

template <class Scores>
std::vector<std::size_t> order_of(const Scores& scores) {
  std::vector<std::size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return scores[i]; });
  return order;
}

}  // namespace

Baselines::Baselines(std::string_view text) : text_(text) {
  for (std::int64_t begin = 0; begin < std::ssize(text);) {
    const std::int64_t least = std::min(begin + kPassageBytes, std::ssize(text));
    std::int64_t end = std::max(least, widen_to_sentences(text, {begin, least}).end);
    // It ends with its paragraph, unless that is as short as a title.
    const std::size_t gap = Extent{begin, end}.of(text).find("\n\n", kPassageBytes / 4);
    if (gap != std::string_view::npos) end = begin + static_cast<std::int64_t>(gap);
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

std::vector<double> Baselines::bm25_scores(std::string_view question) const {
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
  return scores;
}

std::vector<Extent> Baselines::extents_of(std::span<const std::size_t> order) const {
  std::vector<Extent> extents;
  extents.reserve(order.size());
  for (const std::size_t passage : order) extents.push_back(passages_[passage].extent);
  return extents;
}

std::vector<Extent> Baselines::bm25(std::string_view question) const {
  return extents_of(order_of(bm25_scores(question)));
}

std::vector<Extent> Baselines::retrieve(const std::string& question, Engine& engine) {
  for (const Passage& passage : std::span(passages_).subspan(embeddings_.size())) {
    check_interrupt();
    const std::string text(passage.extent.of(text_));
    std::ranges::move(engine.embed({&text, 1}, false), std::back_inserter(embeddings_));
  }
  std::vector<double> cosines;
  for (const std::vector<float>& asked : engine.embed({&question, 1}, true)) {
    for (const std::vector<float>& vector : embeddings_)
      cosines.push_back(std::inner_product(asked.begin(), asked.end(), vector.begin(), 0.0));
  }
  std::vector<double> fused(passages_.size());
  for (const std::vector<double>& scores : {bm25_scores(question), cosines}) {
    for (double rank = kRankOffset; const std::size_t passage : order_of(scores))
      fused[passage] += 1 / ++rank;
  }
  const std::vector<Extent> candidates = extents_of(order_of(fused));
  std::vector<std::string> texts;
  for (const Extent& extent : candidates | std::views::take(kReranked)) texts.emplace_back(extent.of(text_));
  std::vector<Extent> ranked = candidates;
  for (auto place = ranked.begin(); const std::size_t best : order_of(engine.rerank(question, texts)))
    *place++ = candidates[best];
  return ranked;
}

std::vector<Extent> fill_budget(std::string_view text, std::span<const Extent> ranked, std::int64_t budget,
                                const CountTokens& count) {
  std::vector<Extent> best;
  for (Extent extent : ranked) {
    if (budget <= 0) break;
    const std::int64_t tokens = count(extent.of(text));
    if (tokens > budget)
      extent = widen_to_characters(
          text, {extent.begin, extent.begin + (extent.end - extent.begin) * budget / tokens});
    budget -= tokens;
    best.push_back(extent);
  }
  return best;
}

}  // namespace longreach::tools
