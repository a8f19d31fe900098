#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The steps that normalise an encoder's text, as in Hugging Face's tokenizers. Unlike NormalizedText, they
// keep no offsets. All take linear time, and read invalid UTF-8 as U+FFFD.
namespace longreach::models {

// Unicode's White_Space.
bool is_white_space(char32_t code);
// BERT's: Unicode's, and all ASCII that is neither a letter, a digit, a space nor a control.
bool is_bert_punctuation(char32_t code);

std::string_view strip_white_space(std::string_view text, bool left = true, bool right = true);
std::string lower_case(std::string_view text);
// Replaces each run of two or more spaces.
std::string replace_space_runs(std::string_view text, std::string_view replacement);

struct BertNormalizer {
  std::string operator()(std::string_view text) const;

  bool cleans = true;  // Drops control characters, and makes all white space a space.
  bool spaces_chinese = true;
  bool strips_accents = true;
  bool lowers = true;
};

// SentencePiece's table of replacements, which is mostly NFKC: a double-array trie, and the texts that its
// leaves point to.
class PrecompiledNormalizer {
 public:
  // Throws ModelError.
  explicit PrecompiledNormalizer(std::string_view base64);

  std::string operator()(std::string_view text) const;

 private:
  std::optional<std::string_view> replacement(std::string_view text) const;

  std::vector<std::uint32_t> trie_;
  std::string texts_;  // Each ends with a zero.
};

}  // namespace longreach::models
