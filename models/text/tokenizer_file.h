#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "models/text/added_tokens.h"
#include "models/text/bpe.h"
#include "models/text/normalizer.h"
#include "models/text/pre_tokenizer.h"
#include "models/text/tokenizer_config.h"
#include "models/text/vocabulary.h"

namespace longreach::models {

// Which stretches between added tokens the Metaspace pre-tokenizer gives a leading space, if they have none.
enum class Metaspace : std::uint8_t { kNever, kFirst, kAlways };

// All of a tokenizer's files that decides ids and text. Padding and truncation are no part of that,
// since a text is never cut.
struct TokenizerFile {
  std::vector<AddedToken> added_tokens;
  Normalization normalization;
  std::vector<AddedToken> whole_pieces;  // Looked for, just as they are, in the normalised text.
  std::optional<Metaspace> metaspace;
  std::vector<SplitRule> split_rules;
  Vocabulary vocabulary;
  std::vector<Merge> merges;
  bool whole_words = false;
  bool strips_leading_space = false;   // In decoding.
  std::optional<std::string> opening;  // See Tokenizer::opening().
};

// These read tokenizer.json; tokenizer.model; and vocab.json with merges.txt. They throw ModelError.
TokenizerFile read_tokenizer_file(const std::filesystem::path& path);
TokenizerFile read_sentencepiece_file(const std::filesystem::path& path, const TokenizerConfig& config);
TokenizerFile read_merges_files(const std::filesystem::path& vocabulary, const std::filesystem::path& merges,
                                const TokenizerConfig& config);

// The step of the last two that follows the pieces.
void add_configured_tokens(const TokenizerConfig& config, TokenizerFile& file);

}  // namespace longreach::models
