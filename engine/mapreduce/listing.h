#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/mapreduce/sections.h"
#include "engine/prompt/prompt.h"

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

// What the model says of one section.
struct PartialAnswer {
  std::string text;
  bool cut = false;  // By the limit on its length. One that is caught in a loop is stopped, and is not cut.
};

// A list that is drawn from a text, section by section. What the map points to must outlive it.
class Listing {
 public:
  struct Item {
    std::string text;
    Extent source;
  };

  Listing(const PromptMap& prompt, std::string_view question);

  // The documents, less the routine sentences that have no word of the question, which a small model would
  // list too. Their tokens are added to `passed_over`.
  std::vector<Extent> without_routine(std::int64_t& passed_over) const;

  // Takes those items of a note that its section bears out.
  void add(const Section& section, const PartialAnswer& note);
  // The few sentences of a section that stand out the most, by strange words or by the question's, unless an
  // item has come of them.
  Section overlooked(const Section& section) const;
  bool draws_on(const Section& section) const;

  // Each once, in the order of their sources.
  std::vector<Item> items() const;

 private:
  float share_of_subjects(const Extent& sentence) const;
  // The terms of an item that its source has too.
  Terms borne_out(const Item& item) const;

  PromptMap prompt_;
  Wording wording_;
  Terms asked_;
  Terms subjects_;
  std::multimap<std::int64_t, Item> items_;  // By the start of their source.
};

}  // namespace longreach
