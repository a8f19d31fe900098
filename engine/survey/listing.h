#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/survey/items.h"
#include "engine/survey/notes.h"
#include "engine/survey/wording.h"

namespace longreach {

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
  void add(const Section& section, const Note& note);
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
