#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/sentences.h"

namespace longreach {

// A prompt, and where its tokens and documents lie in it.
struct PromptMap {
  std::string_view text;
  std::span<const std::int64_t> token_starts;
  std::span<const Extent> documents;  // In order, and none empty.
};

// How much attention a question paid to each block of a prompt.
struct Heat {
  std::span<const float> blocks;
  std::int64_t window_block = 0;
};

// The passages to read again, of at most `budget` tokens with the headings of their documents: the start and
// the end of the text, and the hottest places, widened to whole sentences. They are in order and apart, and
// each lies within a document.
std::vector<Extent> choose_passages(const PromptMap& prompt, const Heat& heat, std::int64_t budget);

}  // namespace longreach
