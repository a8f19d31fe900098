#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "engine/mapreduce/sections.h"
#include "engine/prompt/words.h"

namespace longreach {

// The lines of an answer without their bullets and numbers, or its sentences if it is one line. Lines that
// only introduce others are left out.
std::vector<std::string_view> items_of(std::string_view answer);

// Whether the last whole line of an answer is there for the third time, as when a model is caught in a loop.
bool repeats_itself(std::string_view answer);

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

  // Takes those items of a note that its section bears out.
  void add(const Section& section, const PartialAnswer& note);
  bool draws_on(const Section& section) const;

  // Each once, in the order of their sources.
  std::vector<Item> items() const;

 private:
  // The terms of an item that its source has too.
  Terms borne_out(const Item& item) const;

  PromptMap prompt_;
  Terms asked_;
  std::multimap<std::int64_t, Item> items_;  // By the start of their source.
};

}  // namespace longreach
