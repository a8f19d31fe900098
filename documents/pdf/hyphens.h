#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>

namespace longreach::documents::pdf {

// Tells "investi-gation" from "well-known" at a line's end, first of all by how the document spells them elsewhere.
class Hyphens {
 public:
  // Of all the text, before any is resolved.
  void learn(std::string_view text);
  // Drops each kBreakHyphen, or makes it a hyphen.
  std::string resolve(std::string_view text) const;

 private:
  bool knows(std::string_view word) const;
  bool keeps(std::string_view before, std::string_view after, bool in_compound) const;

  std::unordered_set<std::size_t> words_;  // Their hashes.
};

}  // namespace longreach::documents::pdf
