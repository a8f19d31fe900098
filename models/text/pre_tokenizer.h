#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace longreach::models {

// What ByteLevel means by use_regex.
inline constexpr std::string_view kGpt2Words =
    R"('(?:[dmst]|ll|re|ve)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)";

// Cuts a text at both ends of every match of a pattern.
struct SplitRule {
  enum class Keep : std::uint8_t { kAll, kMatches, kGaps };

  std::string pattern;  // As Oniguruma reads it, since tokenizer.json is written for that library.
  bool literal = false;
  Keep keep = Keep::kAll;
};

// Cuts a text into the words that BPE encodes one by one. Each rule cuts the pieces that the one before it
// left. Immutable, so threads may share it.
class PreTokenizer {
 public:
  using WordSink = std::function<void(std::string_view)>;

  // Throws ModelError for a pattern that PCRE2 would reject, or read in another way.
  explicit PreTokenizer(std::span<const SplitRule> rules);
  ~PreTokenizer();

  // Passes on the words in order, as views of `text`, which must be valid UTF-8.
  void split(std::string_view text, const WordSink& sink) const;

 private:
  struct Stage;
  class Scan;
  std::vector<Stage> stages_;
};

}  // namespace longreach::models
