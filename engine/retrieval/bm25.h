#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/prompt/prompt.h"

namespace longreach {

// The indices of the scores above zero, highest first and ties in order, but for those within `radius` of one
// that is already taken.
std::vector<std::int64_t> find_peaks(std::span<const float> scores, std::int64_t radius);

struct Uses {
  std::vector<std::int64_t> tokens;  // One for each use that is kept, in order.
  std::int64_t capitalised = 0;      // Of those.
  std::int64_t seen = 0;
  std::int64_t stride = 1;  // One use in so many is kept.
};

// Where the prompt uses each term, from its first document on. Those that it never uses are left out. It
// scans the text, as an index would take memory for every word. Where the terms make over a quarter of a long
// text, the commonest are thinned out.
std::map<std::string, Uses> find_uses(const PromptMap& prompt, const std::set<std::string>& terms);

// BM25's inverse document frequency, over stretches of about a passage. It is above 0.
float idf(const PromptMap& prompt, const Uses& uses);

// A text is scored in cells of a few words each.
inline constexpr std::int64_t kCellTokens = 8;

inline std::int64_t count_cells(const PromptMap& prompt) {
  return (prompt.tokens() + kCellTokens - 1) / kCellTokens;
}

// The middles of the cells that score above zero, best first and about a sentence apart or more.
std::vector<std::int64_t> best_tokens(std::span<const float> scores);

// Calls visit(cell, its distance in cells) for each of `cells` that is within `reach` of the token's own.
template <class Visit>
void for_cells_near(std::int64_t token, std::int64_t reach, std::int64_t cells, const Visit& visit) {
  const std::int64_t own = token / kCellTokens;
  for (std::int64_t cell = std::max<std::int64_t>(own - reach, 0); cell < std::min(own + reach + 1, cells);
       ++cell)
    visit(cell, std::abs(cell - own));
}

struct Name {
  Uses uses;
  float strength = 0;  // 1 for the first name, and no more for the others.
};

// The few names that go most with high `scores`, of which there is one for each cell. They are among those
// that recur near `tokens`, and are not `known` terms. A name is a term that is nearly always capitalised, so
// a script without case has none.
std::vector<Name> names_near(const PromptMap& prompt, std::span<const float> scores,
                             std::span<const std::int64_t> tokens, const std::set<std::string>& known);

// The tokens around which the words of `question` gather, best first and about a sentence apart or more.
std::vector<std::int64_t> rank_by_bm25(const PromptMap& prompt, std::string_view question);

}  // namespace longreach
