#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "engine/search/prompt_map.h"

namespace longreach {

// Sentences, or else lines where a sentence would be very long, as in code or a log.
void for_each_statement(std::string_view text, Extent extent, const std::function<void(Extent)>& visit);

// Stretches that follow each other, each within a document.
using Section = std::vector<Extent>;

// Cuts all the documents, between sentences where it can, into sections of up to about `budget` tokens with
// their headings.
std::vector<Section> cut_sections(const PromptMap& prompt, std::int64_t budget);

}  // namespace longreach
