#include "engine/search/heat_profile.h"

#include <algorithm>

#include "kernels/blocks.h"

namespace longreach {
namespace {

// Nearness alone heats the window, so its hottest block shows as no more than this, beside far ones.
constexpr float kWarmestWindow = 0.5F;
// For the mean head. On the tuning text, no question on the whole of it made a block hotter.
constexpr float kLeastHeat = 2.5e-4F;
constexpr float kLeastSaid = 0.6F;

float hottest(const Leads& leads, std::int64_t first, std::int64_t end) {
  float most = 0;
  // The first block draws attention that says nothing of its text.
  for (std::int64_t block = std::max<std::int64_t>(first, 1); block < std::min(end, std::ssize(leads.heat));
       ++block)
    most = std::max(most, leads.heat[block]);
  return most;
}

}  // namespace

std::vector<float> profile_heat(const PromptMap& prompt, const Leads& leads) {
  const std::int64_t blocks = std::max<std::int64_t>(prompt.tokens() / kernels::kBlockTokens, 1);
  std::vector<float> cells(std::min(blocks, kProfileCells));
  const float far = hottest(leads, 0, leads.window_block);
  const float near = hottest(leads, leads.window_block, blocks);
  const float near_unit = far > 0 ? std::max(far, near / kWarmestWindow) : near;
  for (std::int64_t block = 1; block < std::ssize(leads.heat); ++block) {
    if (leads.heat[block] <= 0) continue;
    float& cell = cells[block * std::ssize(cells) / blocks];
    cell = std::max(cell, leads.heat[block] / (block < leads.window_block ? far : near_unit));
  }
  return cells;
}

bool is_spread_thin(const Leads& leads, std::int64_t query_heads, std::span<const Sense> senses,
                    std::span<const float> scores) {
  // Where all of the text is near, nothing is far enough to be missed.
  if (leads.window_block <= 1 || scores.empty()) return false;
  float asked = 0;
  for (const Sense& sense : senses) asked += sense.rarity * sense.rarity;
  return hottest(leads, 0, leads.window_block) < kLeastHeat * static_cast<float>(query_heads) &&
         std::ranges::max(scores) <= kLeastSaid * asked;
}

}  // namespace longreach
