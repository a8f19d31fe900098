#include "engine/mapreduce/listing.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

namespace longreach {
namespace {

constexpr float kLeastShare = 0.5F;

std::string_view without_marker(std::string_view line) {
  const std::string_view rest = line.substr(std::min(line.find_first_not_of("0123456789"), line.size()));
  const bool numbered = rest.size() < line.size();
  for (const std::string_view marker : {"- ", "* ", "• ", ". ", ") "}) {
    if (rest.starts_with(marker) && numbered == (marker == ". " || marker == ") "))
      return rest.substr(marker.size());
  }
  return line;
}

Terms terms_beyond(std::string_view text, const Terms& known) {
  Terms terms = terms_of(text);
  std::erase_if(terms, [&](const std::string& term) { return known.contains(term); });
  return terms;
}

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

Evidence::Evidence(std::string_view text, const Section& section) {
  for (const Extent& stretch : section)
    for_each_statement(text, stretch, [&](Extent sentence) { sentences_.push_back(sentence); });
  for (const Extent& sentence : sentences_) terms_.push_back(terms_of(sentence.of(text)));
}

std::optional<Extent> Evidence::source_of(const Terms& item) const {
  std::vector<float> said(sentences_.size());
  float total = 0;
  float found = 0;
  for (const std::string& term : item) {
    const auto has = [&](const Terms& terms) { return terms.contains(term); };
    const auto holders = static_cast<float>(std::ranges::count_if(terms_, has));
    const float idf = std::log((static_cast<float>(terms_.size()) + 1) / (std::max(holders, 1.0F) - 0.5F));
    total += idf;
    found += holders > 0 ? idf : 0;
    for (std::size_t i = 0; i < said.size(); ++i) said[i] += has(terms_[i]) ? idf : 0;
  }
  if (found == 0 || found < kLeastShare * total) return std::nullopt;
  return sentences_[std::ranges::max_element(said) - said.begin()];
}

}  // namespace

std::vector<std::string_view> items_of(std::string_view answer) {
  std::vector<Extent> parts = lines_of(answer, {0, std::ssize(answer)});
  if (parts.size() == 1 && without_marker(parts[0].of(answer)) == parts[0].of(answer))
    parts = split_sentences(answer, parts[0]);
  std::vector<std::string_view> items;
  for (const Extent& part : parts) {
    if (!part.of(answer).ends_with(':')) items.push_back(without_marker(part.of(answer)));
  }
  return items;
}

bool repeats_itself(std::string_view answer) {
  if (!answer.ends_with('\n')) return false;
  const std::vector<std::string_view> items = items_of(answer);
  return !items.empty() && std::ranges::count(items, items.back()) > 2;
}

Listing::Listing(const PromptMap& prompt, std::string_view question)
    : prompt_(prompt), asked_(terms_of(question)) {}

void Listing::add(const Section& section, const PartialAnswer& note) {
  const Evidence evidence(prompt_.text, section);
  std::vector<std::string_view> items = items_of(note.text);
  // What was cut short is no item.
  if (note.cut && !note.text.ends_with('\n') && !items.empty()) items.pop_back();
  for (const std::string_view item : items) {
    if (const std::optional<Extent> source = evidence.source_of(terms_beyond(item, asked_)))
      items_.emplace(source->begin, Item{std::string(item), *source});
  }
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
