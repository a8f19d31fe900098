#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/search/prompt_map.h"

namespace longreach {

// How usual a text's words, and pairs of words, are in that text. Words with digits do not count, so lines of
// a log that differ only in their numbers have the same wording. The text must outlive it.
class Wording {
 public:
  explicit Wording(const PromptMap& prompt);

  // The most RAM that one takes, whatever the words are.
  static std::int64_t ram_bytes(const PromptMap& prompt);

  // Whether every pair of words in it is common in the text, and none of its words is new there.
  bool is_routine(const Extent& sentence) const;
  // From 0 to 1: about the share of its words that the text uses nowhere else.
  float strangeness(const Extent& sentence) const;

 private:
  std::string_view text_;
  std::vector<bool> first_uses_;  // For each byte, whether a new word starts there.
  // By hash, and up to 255. A collision makes something seem more common than it is.
  std::vector<std::uint8_t> counts_;
};

}  // namespace longreach
