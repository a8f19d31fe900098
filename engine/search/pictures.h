#pragma once

#include <span>
#include <vector>

#include "engine/search/ranking.h"

// Which pictures a question points to. Each is a document of its own.
namespace longreach {

std::vector<Extent> pictures_of(const PromptMap& prompt);

// Hottest first.
std::vector<Extent> rank_pictures(const PromptMap& prompt, std::span<const Extent> pictures,
                                  const Leads& leads);

}  // namespace longreach
