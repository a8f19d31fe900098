#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/prompt/prompt.h"
#include "engine/prompt/words.h"

// The items of lists, as a model writes them and as a text bears them out.
namespace longreach {

// Sentences, or else lines where a sentence would be very long, as in code or a log.
void for_each_statement(std::string_view text, Extent extent, const std::function<void(Extent)>& visit);

// Stretches that follow each other, each within a document.
using Section = std::vector<Extent>;

// Cuts all the documents, between sentences where it can, into sections of up to about `budget` tokens with
// their headings.
std::vector<Section> cut_sections(const PromptMap& prompt, std::int64_t budget);

// It goes by English words, such as "list" and "every".
bool asks_for_list(std::string_view question);

// The lines of an answer without their bullets and numbers, or its sentences if it is one line. Lines that
// only introduce others are left out.
std::vector<std::string_view> items_of(std::string_view answer);

// Whether the last whole line of an answer is there for the third time, as when a model is caught in a loop.
bool repeats_itself(std::string_view answer);

Terms terms_beyond(std::string_view text, const Terms& known);
// Those of a question that say what is to be listed.
Terms subjects_of(std::string_view question);

// The sentences of a section, by their terms.
class Evidence {
 public:
  Evidence(std::string_view text, const Section& section);

  // The sentence that says the most of an item, if the text there says at least half of it.
  std::optional<Extent> source_of(const Terms& item) const;

 private:
  std::vector<Extent> sentences_;
  std::vector<Terms> terms_;
};

}  // namespace longreach
