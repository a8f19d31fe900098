#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/search/concordance.h"

namespace longreach {

struct Name {
  Uses uses;
  float strength = 0;  // 1 for the first name, and no more for the others.
};

// The few names that go most with high `scores`, of which there is one for each cell. They are among those
// that recur near `tokens`, and are not `known` terms. A name is a term that is nearly always capitalised, so
// a script without case has none.
std::vector<Name> names_near(const PromptMap& prompt, std::span<const float> scores,
                             std::span<const std::int64_t> tokens, const std::set<std::string>& known);

}  // namespace longreach
