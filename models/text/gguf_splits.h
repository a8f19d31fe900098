#pragma once

#include <string_view>
#include <vector>

#include "models/text/pre_tokenizer.h"

namespace longreach::models {

// A GGUF file holds no pattern for cutting words, only a name in tokenizer.ggml.pre. This is what one means.
struct GgufSplits {
  std::vector<SplitRule> rules;
  bool whole_words = false;
  bool adds_start_token = false;  // Unless the file says.
};

// Throws ModelError for a name that is not known.
GgufSplits gguf_splits(std::string_view name);

}  // namespace longreach::models
