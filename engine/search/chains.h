#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/search/senses.h"

namespace longreach {

// The places to which the sentence near `token` leads, nearest link first. A sentence leads to another if the
// two share a term that is in few others, and the second also says something of the question.
std::vector<std::int64_t> follow_chain(const PromptMap& prompt, std::span<const Sense> senses,
                                       std::int64_t token);

}  // namespace longreach
