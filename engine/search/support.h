#pragma once

#include <span>
#include <string_view>

#include "engine/search/senses.h"

namespace longreach {

// From 0 to 1: how much of a question the passages say, in the places where they say what the answer adds to
// it. An answer that adds nothing, such as a plain yes, counts as said everywhere.
float measure_support(const PromptMap& prompt, std::span<const Sense> senses,
                      std::span<const Extent> passages, std::string_view answer);

}  // namespace longreach
