#include "engine/mapreduce/sections.h"

#include <algorithm>
#include <cmath>

#include "engine/prompt/message.h"
#include "engine/prompt/prompt.h"
#include "engine/prompt/words.h"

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

}  // namespace

void for_each_statement(std::string_view text, Extent extent, const std::function<void(Extent)>& visit) {
  constexpr std::int64_t kLongestSentenceBytes = 600;
  for_each_sentence(text, extent, [&](Extent sentence) {
    if (sentence.end - sentence.begin <= kLongestSentenceBytes) return visit(sentence);
    for_each_line(text, sentence, visit);
  });
}

std::vector<Section> cut_sections(const PromptMap& prompt, std::int64_t budget) {
  std::vector<Section> sections;
  std::int64_t section_end = 0;  // The token at which the last section is full.
  for (Extent rest : prompt.documents) {
    if (is_picture(rest.of(prompt.text))) {
      sections.push_back({rest});
      section_end = 0;
      continue;
    }
    while (rest.begin < rest.end) {
      // A sliver of a long document would be read without its context.
      const std::int64_t first = prompt.token_at(rest.begin);
      if (prompt.token_at(rest.end) > section_end && section_end - first < budget / 4) {
        sections.emplace_back();
        section_end = first + budget;
      }
      const std::string_view text = rest.of(prompt.text);
      std::int64_t cut = prompt.extent_of(section_end, section_end).begin - rest.begin;
      if (cut >= std::ssize(text)) {
        cut = std::ssize(text);
      } else if (const Extent next = widen_to_sentences(text, trim(text, {cut, std::ssize(text)}));
                 next.begin > 0) {
        cut = next.begin;
      } else {
        cut = widen_to_characters(text, {0, cut}).end;
      }
      sections.back().push_back(trim(prompt.text, {rest.begin, rest.begin + cut}));
      rest = trim(prompt.text, {rest.begin + cut, rest.end});
      if (rest.begin < rest.end) section_end = 0;
    }
  }
  return sections;
}

bool asks_for_list(std::string_view question) {
  bool lists = false;
  bool quantifies = false;
  bool summarises = false;
  for_each_word(question, [&](Extent extent) {
    const std::string word = lower_case(extent.of(question));
    lists |= word == "list" || word == "enumerate" || word == "itemize" || word == "itemise";
    quantifies |= word == "every" || word == "all" || word == "each";
    summarises |= is_summary_word(word) || word == "about";
  });
  return lists || (quantifies && !summarises);
}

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

Terms terms_beyond(std::string_view text, const Terms& known) {
  Terms terms = terms_of(text);
  std::erase_if(terms, [&](const std::string& term) { return known.contains(term); });
  return terms;
}

Terms subjects_of(std::string_view question) {
  return terms_beyond(
      question,
      terms_of("list this that these those with from and or by at as it be text document file log"));
}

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

}  // namespace longreach
