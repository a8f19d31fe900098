#include "engine/search/ranking.h"

#include <algorithm>
#include <functional>

#include "engine/search/concordance.h"
#include "engine/search/peaks.h"
#include "kernels/blocks.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;

// A block must be this many times hotter for a token of the question than for one around it.
constexpr float kBackgroundFactor = 3;
// Rank r of a list, from 0, is worth the list's worth / (kRankOffset + r). So few passages fit that the
// offset is small: the best of each list should be among them.
constexpr float kRankOffset = 2;
// Words find the most answers on a real book and none to a reworded question. Senses find many of both.
constexpr float kWordsWorth = 0.7F;
constexpr float kSensesWorth = 1;
constexpr float kHeatWorth = 0.7F;
// Nearness alone heats the window, so it is ranked apart, and is worth less.
constexpr float kWindowWorth = 0.15F;
// A lead's worth fades to nothing over this many cells, since each way of searching is off by some.
constexpr std::int64_t kSpreadCells = 5;
// The scores of senses are trusted to drop places only if this much of the question, by rarity, is quoted
// this near the best places. Otherwise the answer may be one that only heat has found.
constexpr float kQuotedShare = 0.6F;
constexpr std::int64_t kQuoteTokens = 24;
// Of the best score. A fact that is worded as the answer is, with a key that differs in one word, has about
// 0.65.
constexpr float kLeastShare = 0.7F;

// The middles of blocks `first` up to `end`, hottest first.
std::vector<std::int64_t> hottest(std::span<const float> heat, std::int64_t first, std::int64_t end) {
  if (first >= end) return {};
  std::vector<std::int64_t> tokens = find_peaks(heat.subspan(first, end - first), 0);
  for (std::int64_t& token : tokens) token = (first + token) * kBlockTokens + kBlockTokens / 2;
  return tokens;
}

// The slope of a good place is no place of its own, however high.
std::vector<float> summits_of(std::span<const float> scores) {
  std::vector<float> summits(scores.begin(), scores.end());
  for (std::size_t cell = 1; cell < scores.size(); ++cell) {
    if (scores[cell - 1] != scores[cell]) summits[scores[cell - 1] < scores[cell] ? cell - 1 : cell] = 0;
  }
  return summits;
}

}  // namespace

std::vector<float> heat_weights(std::int64_t tokens, std::int64_t first, std::int64_t end) {
  const auto share = [](std::int64_t count) {
    return 1 / static_cast<float>(std::max<std::int64_t>(count, 1));
  };
  std::vector<float> weights(tokens, -kBackgroundFactor * share(tokens - (end - first)));
  std::fill(weights.begin() + first, weights.begin() + end, share(end - first));
  return weights;
}

std::vector<std::int64_t> rank_places(const PromptMap& prompt, const Leads& leads) {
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
  add_list(leads.words, kWordsWorth);
  add_list(leads.senses, kSensesWorth);
  // The first block draws attention that says nothing of its text.
  const std::int64_t blocks = std::ssize(leads.heat);
  add_list(hottest(leads.heat, 1, std::min(leads.window_block, blocks)), kHeatWorth);
  add_list(hottest(leads.heat, std::max<std::int64_t>(leads.window_block, 1), blocks), kWindowWorth);
  std::vector<std::int64_t> places = best_tokens(summits_of(scores));
  // The last cell may be short.
  for (std::int64_t& place : places) place = std::min(place, prompt.tokens() - 1);
  return places;
}

void drop_weak_places(std::vector<std::int64_t>& places, std::span<const Sense> senses,
                      std::span<const float> scores) {
  if (std::ssize(places) <= kSurePlaces) return;
  const auto sure = std::span(places).first(kSurePlaces);
  const auto quotes = [&](const Mention& mention) {
    const auto near = [&](std::int64_t place) { return std::abs(place - mention.token) <= kQuoteTokens; };
    return mention.literal && std::ranges::any_of(sure, near);
  };
  float asked = 0;
  float quoted = 0;
  for (const Sense& sense : senses) {
    asked += sense.rarity;
    if (std::ranges::any_of(sense.mentions, quotes)) quoted += sense.rarity;
  }
  if (quoted <= kQuotedShare * asked) return;

  const float least = kLeastShare * std::ranges::max(scores);
  const auto weak = [&](std::int64_t place) {
    const std::int64_t first = std::max<std::int64_t>(place / kCellTokens - kSpreadCells / 2, 0);
    return std::ranges::max(scores.subspan(first, std::min(kSpreadCells, std::ssize(scores) - first))) <
           least;
  };
  places.erase(std::remove_if(places.begin() + kSurePlaces, places.end(), weak), places.end());
}

void insert_chain(std::vector<std::int64_t>& places, std::span<const std::int64_t> links) {
  places.insert(places.begin() + std::min(kSurePlaces, std::ssize(places)), links.begin(), links.end());
}

}  // namespace longreach
