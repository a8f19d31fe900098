#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/search/senses.h"

namespace longreach {

// The places to which a sentence leads, nearest link first. It is the one with the question's rarest word,
// near any of `starts`. A sentence leads to another if the two share a term that is in few others, and the
// second also says something of the question.
std::vector<std::int64_t> follow_chain(const PromptMap& prompt, std::span<const Sense> senses,
                                       std::span<const std::int64_t> starts);

}  // namespace longreach
