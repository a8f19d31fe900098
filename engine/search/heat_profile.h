#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/search/ranking.h"

namespace longreach {

inline constexpr std::int64_t kProfileCells = 64;

// The hottest block of each of up to kProfileCells equal stretches of the prompt, as a share of the hottest
// of all.
std::vector<float> profile_heat(const PromptMap& prompt, const Leads& leads);

// Whether a question points to no place in particular: no far block is hot, and no place says most of it, by
// the `scores` of its senses. The heat is a sum over `query_heads`, of all layers.
bool is_spread_thin(const Leads& leads, std::int64_t query_heads, std::span<const Sense> senses,
                    std::span<const float> scores);

}  // namespace longreach
