#include "engine/search/ranking.h"

#include <algorithm>
#include <functional>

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
// Against 1 for words, which find about twice as many answers. Heat is for a question in other words than the
// text's, and so gets about one passage in five.
constexpr float kHeatWorth = 0.3F;
// Nearness alone heats the window, so it is ranked apart, and is worth less.
constexpr float kWindowWorth = kHeatWorth / 2;

struct Place {
  std::int64_t token = 0;
  float worth = 0;
};

// The middles of blocks `first` up to `end`, hottest first.
std::vector<std::int64_t> hottest(std::span<const float> heat, std::int64_t first, std::int64_t end) {
  if (first >= end) return {};
  std::vector<std::int64_t> tokens = find_peaks(heat.subspan(first, end - first), 0);
  for (std::int64_t& token : tokens) token = (first + token) * kBlockTokens + kBlockTokens / 2;
  return tokens;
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

std::vector<std::int64_t> rank_places(std::span<const std::int64_t> matches, std::span<const float> heat,
                                      std::int64_t window_block) {
  std::vector<Place> places;
  const auto add_list = [&](std::span<const std::int64_t> tokens, float worth) {
    float rank = kRankOffset;
    for (const std::int64_t token : tokens) places.push_back({token, worth / rank++});
  };
  add_list(matches, 1);
  // The first block draws attention that says nothing of its text.
  add_list(hottest(heat, 1, std::min(window_block, std::ssize(heat))), kHeatWorth);
  add_list(hottest(heat, std::max<std::int64_t>(window_block, 1), std::ssize(heat)), kWindowWorth);
  std::ranges::stable_sort(places, std::greater(), &Place::worth);

  std::vector<std::int64_t> tokens(places.size());
  std::ranges::transform(places, tokens.begin(), &Place::token);
  return tokens;
}

}  // namespace longreach
