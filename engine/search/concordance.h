#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/search/prompt_map.h"

namespace longreach {

// A text is scored in cells of a few words each.
inline constexpr std::int64_t kCellTokens = 8;

struct Uses {
  std::vector<std::int32_t> cells;  // One for each use, in order.
  std::int64_t capitalised = 0;
};

// Where the prompt uses each term, from its first document on. Those that it never uses are left out. It
// scans the text, as an index would take memory for every word.
std::map<std::string, Uses> find_uses(const PromptMap& prompt, const std::set<std::string>& terms);

}  // namespace longreach
