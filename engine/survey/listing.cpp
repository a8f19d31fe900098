#include "engine/survey/listing.h"

#include <algorithm>
#include <iterator>
#include <ranges>

namespace longreach {
namespace {

constexpr std::size_t kMostOverlooked = 2;
// As when a fifth of a sentence's words are found nowhere else.
constexpr float kLeastSalience = 0.2F;

}  // namespace

Listing::Listing(const PromptMap& prompt, std::string_view question)
    : prompt_(prompt), wording_(prompt), asked_(terms_of(question)), subjects_(subjects_of(question)) {}

float Listing::share_of_subjects(const Extent& sentence) const {
  const std::string_view text = sentence.of(prompt_.text);
  Stemmer stemmer;
  Terms mentioned;
  for_each_word(text, [&](Extent word) {
    std::string term = stemmer.term_of(word.of(text));
    if (subjects_.contains(term)) mentioned.insert(std::move(term));
  });
  return mentioned.empty() ? 0 : static_cast<float>(mentioned.size()) / static_cast<float>(subjects_.size());
}

std::vector<Extent> Listing::without_routine(std::int64_t& passed_over) const {
  std::vector<Extent> stretches;
  for (const Extent& document : prompt_.documents) {
    bool joins = false;
    for_each_statement(prompt_.text, document, [&](Extent sentence) {
      const bool kept = !wording_.is_routine(sentence) || share_of_subjects(sentence) > 0;
      if (!kept) {
        passed_over += prompt_.token_holding(sentence.end - 1) + 1 - prompt_.token_holding(sentence.begin);
      } else if (joins) {
        stretches.back().end = sentence.end;
      } else {
        stretches.push_back(sentence);
      }
      joins = kept;
    });
  }
  return stretches;
}

void Listing::add(const Section& section, const Note& note) {
  const Evidence evidence(prompt_.text, section);
  std::vector<std::string_view> items = items_of(note.text);
  // What was cut short is no item.
  if (note.cut && !note.text.ends_with('\n') && !items.empty()) items.pop_back();
  for (const std::string_view item : items) {
    if (const std::optional<Extent> source = evidence.source_of(terms_beyond(item, asked_)))
      items_.emplace(source->begin, Item{std::string(item), *source});
  }
}

Section Listing::overlooked(const Section& section) const {
  std::multimap<float, Extent, std::greater<>> ranked;
  for (const Extent& stretch : section) {
    for_each_statement(prompt_.text, stretch, [&](Extent sentence) {
      if (!items_.contains(sentence.begin))
        ranked.emplace(wording_.strangeness(sentence) + share_of_subjects(sentence), sentence);
    });
  }
  Section sentences;
  for (const auto& [salience, sentence] : ranked | std::views::take(kMostOverlooked)) {
    if (salience >= kLeastSalience) sentences.push_back(sentence);
  }
  std::ranges::sort(sentences, {}, &Extent::begin);
  return sentences;
}

bool Listing::draws_on(const Section& section) const {
  return items_.lower_bound(section.front().begin) != items_.lower_bound(section.back().end);
}

Terms Listing::borne_out(const Item& item) const {
  Terms terms;
  std::ranges::set_intersection(terms_beyond(item.text, asked_), terms_of(item.source.of(prompt_.text)),
                                std::inserter(terms, terms.end()));
  return terms;
}

std::vector<Listing::Item> Listing::items() const {
  std::set<Terms> seen;
  std::vector<Item> distinct;
  for (const auto& [start, item] : items_) {
    // A model says one thing in several ways, of which the fullest stays.
    const Terms said = borne_out(item);
    const auto [first, end] = items_.equal_range(start);
    const bool outdone = std::any_of(first, end, [&](const auto& other) {
      const Terms more = borne_out(other.second);
      return more.size() > said.size() && std::ranges::includes(more, said);
    });
    if (!outdone && seen.insert(said).second) distinct.push_back(item);
  }
  return distinct;
}

}  // namespace longreach
