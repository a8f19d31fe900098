#include "engine/search/concordance.h"

#include <unordered_set>

#include "engine/search/words.h"

namespace longreach {

std::map<std::string, Uses> find_uses(const PromptMap& prompt, const std::set<std::string>& terms) {
  if (terms.empty()) return {};
  std::unordered_set<char32_t> initials;  // They spare most words the stemmer.
  for (const std::string& term : terms) initials.insert(initial_of(term));

  std::map<std::string, Uses> found;
  Stemmer stemmer;
  const std::int64_t start = prompt.documents.front().begin;
  const std::string_view text = prompt.text.substr(start);
  for_each_word(text, [&](Extent extent) {
    const std::string_view word = extent.of(text);
    if (!initials.contains(initial_of(word))) return;
    const std::string term = stemmer.term_of(word);
    if (!terms.contains(term)) return;
    const std::int64_t token = prompt.token_at(start + extent.begin + 1) - 1;
    Uses& uses = found[term];
    uses.cells.push_back(static_cast<std::int32_t>(token / kCellTokens));
    uses.capitalised += is_capitalised(word) ? 1 : 0;
  });
  return found;
}

}  // namespace longreach
