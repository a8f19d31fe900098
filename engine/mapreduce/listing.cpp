#include "engine/mapreduce/listing.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include "engine/mapreduce/sections.h"
#include "engine/prompt/words.h"

namespace longreach {
namespace {

constexpr int kCommonUses = 5;
// A token brings a word and a pair at most, and most are repeats.
constexpr std::int64_t kCountersPerToken = 16;
// They keep a heading of two rare words from being the strangest sentence.
constexpr float kPaddingWords = 6;

// Calls visit(its byte, its hash, the hash of the pair that it ends) for each word without digits.
template <class Visit>
void for_each_plain_word(std::string_view text, const Extent& sentence, const Visit& visit) {
  std::size_t previous = 1;
  for_each_word(sentence.of(text), [&](Extent extent) {
    const std::string_view word = extent.of(sentence.of(text));
    if (word.find_first_of("0123456789") != std::string_view::npos) return;
    const std::size_t hash = std::hash<std::string>()(lower_case(word));
    visit(sentence.begin + extent.begin, hash, hash + previous * 0x9e3779b97f4a7c15);
    previous = hash;
  });
}

// The same, for all the documents.
template <class Visit>
void for_each_plain_word(const PromptMap& prompt, const Visit& visit) {
  for (const Extent& document : prompt.documents)
    for_each_statement(prompt.text, document,
                       [&](Extent sentence) { for_each_plain_word(prompt.text, sentence, visit); });
}

// Their hashes, sorted. If every token is a new word, they take no more RAM than the counters do after them.
std::vector<std::size_t> distinct_words(const PromptMap& prompt) {
  std::vector<std::size_t> words;
  words.reserve(prompt.tokens() * kCountersPerToken / sizeof(std::size_t));
  std::size_t distinct = 0;
  const auto drop_repeats = [&] {
    std::ranges::sort(words);
    words.erase(std::unique(words.begin(), words.end()), words.end());
    distinct = words.size();
  };
  for_each_plain_word(prompt, [&](std::int64_t /*byte*/, std::size_t word, std::size_t /*pair*/) {
    if (words.size() >= 2 * distinct) drop_repeats();
    words.push_back(word);
  });
  drop_repeats();
  return words;
}

std::vector<bool> find_first_uses(const PromptMap& prompt) {
  const std::vector<std::size_t> words = distinct_words(prompt);
  std::vector<bool> seen(words.size());
  std::vector<bool> first_uses(prompt.text.size());
  for_each_plain_word(prompt, [&](std::int64_t byte, std::size_t word, std::size_t /*pair*/) {
    const auto index = std::ranges::lower_bound(words, word) - words.begin();
    if (!seen[index]) first_uses[byte] = seen[index] = true;
  });
  return first_uses;
}

constexpr std::size_t kMostOverlooked = 2;
// As when a fifth of a sentence's words are found nowhere else.
constexpr float kLeastSalience = 0.2F;

}  // namespace

Wording::Wording(const PromptMap& prompt)
    : text_(prompt.text),
      first_uses_(find_first_uses(prompt)),
      counts_(prompt.tokens() * kCountersPerToken + 1) {
  for_each_plain_word(prompt, [&](std::int64_t /*byte*/, std::size_t word, std::size_t pair) {
    for (const std::size_t hash : {word, pair}) {
      std::uint8_t& uses = counts_[hash % counts_.size()];
      uses += uses < 255 ? 1 : 0;
    }
  });
}

std::int64_t Wording::ram_bytes(const PromptMap& prompt) {
  // With a bit for each byte, and a word in lower case, which may be the whole text.
  return prompt.tokens() * kCountersPerToken + std::ssize(prompt.text) / 8 + std::ssize(prompt.text);
}

bool Wording::is_routine(const Extent& sentence) const {
  const auto end = first_uses_.begin() + sentence.end;
  if (std::find(first_uses_.begin() + sentence.begin, end, true) != end) return false;
  bool any = false;
  bool common = true;
  for_each_plain_word(text_, sentence, [&](std::int64_t /*byte*/, std::size_t /*word*/, std::size_t pair) {
    any = true;
    common &= counts_[pair % counts_.size()] >= kCommonUses;
  });
  return any && common;
}

float Wording::strangeness(const Extent& sentence) const {
  float words = kPaddingWords;
  float strange = 0;
  for_each_plain_word(text_, sentence, [&](std::int64_t /*byte*/, std::size_t word, std::size_t /*pair*/) {
    ++words;
    strange += 1 / static_cast<float>(std::max<int>(counts_[word % counts_.size()], 1));
  });
  return strange / words;
}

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
