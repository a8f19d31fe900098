#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "models/text/added_tokens.h"
#include "models/text/bpe.h"
#include "models/text/normalizer.h"
#include "models/text/pre_tokenizer.h"
#include "models/text/vocabulary.h"

namespace longreach::models {

// All of a tokenizer.json that decides ids. Padding, truncation and the post-processor are no part of that:
// a text is never cut, and the chat template writes every control token.
struct TokenizerFile {
  std::vector<AddedToken> added_tokens;
  std::optional<NormalForm> normal_form;
  std::vector<SplitRule> split_rules;
  Vocabulary vocabulary;
  std::vector<Merge> merges;
  bool whole_words = false;
};

// Throws ModelError, with a message that is to follow the file's name.
TokenizerFile read_tokenizer_file(const std::filesystem::path& path);

}  // namespace longreach::models
