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

// The passages to read again, of at most `budget` tokens with the headings of their documents: the end and
// the start of the text, then as many of the `ranked` blocks as fit, widened to whole sentences. They are in
// order and apart, and each lies within a document.
std::vector<Extent> choose_passages(const PromptMap& prompt, std::span<const std::int64_t> ranked,
                                    std::int64_t budget);

}  // namespace longreach
