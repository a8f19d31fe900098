#pragma once

#include <cstdint>
#include <vector>

#include "engine/prompt/prompt.h"

namespace longreach {

// Stretches that follow each other, each within a document.
using Section = std::vector<Extent>;

// Cuts all the documents, between sentences where it can, into sections of up to about `budget` tokens with
// their headings.
std::vector<Section> cut_sections(const PromptMap& prompt, std::int64_t budget);

}  // namespace longreach
