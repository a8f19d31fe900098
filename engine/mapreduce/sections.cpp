#include "engine/mapreduce/sections.h"

namespace longreach {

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

}  // namespace longreach
