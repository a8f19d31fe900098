#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>

namespace longreach::documents::pdf {

// Tells "investi-gation" from "well-known" at a line's end, first of all by how the document spells them
// elsewhere.
class Hyphens {
 public:
  // Of all the text, before any is resolved.
  void learn(std::string_view text);
  // After the last of it. Word processors break words only where they are told to.
  void conclude(std::string_view producer);
  // Drops each kBreakHyphen, or makes it a hyphen.
  std::string resolve(std::string_view text) const;

 private:
  bool knows(std::string_view word) const;
  bool keeps(std::string_view before, std::string_view after, bool in_compound) const;

  std::unordered_set<std::size_t> words_;   // Their hashes.
  std::unordered_set<std::size_t> broken_;  // The same, of words that are joined over a line's end.
  bool hyphenated_ = false;                 // Some word is known to be broken.
  bool from_word_processor_ = false;
};

}  // namespace longreach::documents::pdf
