#include "engine/retrieval/attention_search.h"

#include <algorithm>

namespace longreach {

std::vector<float> question_attention(RetrievalHeads& heads, const Context& text, const Question& question,
                                      const Observer& observer) {
  // Some blocks draw attention whatever is asked. The tokens around the question show which, and count this
  // many times against them.
  constexpr float kBackgroundFactor = 3;
  const auto& [tokens, first, end] = question;
  const auto share = [](std::int64_t count) {
    return 1 / static_cast<float>(std::max<std::int64_t>(count, 1));
  };
  std::vector<float> weights(tokens.size(), -kBackgroundFactor * share(std::ssize(tokens) - (end - first)));
  std::fill(weights.begin() + first, weights.begin() + end, share(end - first));
  const HeadGroups& chosen = heads.get(observer);
  std::vector<float> blocks = Context(text).search_by(chosen, tokens, weights, observer);
  // Nearness alone draws attention to the last page.
  blocks.resize(std::max<std::int64_t>((text.size() - kTokensPerPage) / kTokensPerBlock, 1));
  blocks.front() = 0;
  return blocks;
}

AttentionSearch::AttentionSearch(RetrievalHeads& heads, const Context& text, const Prompt& prompt,
                                 const Query& query, const Observer& observer) {
  if (text.size() < kLeastAttendedTokens) return;
  std::vector<float> blocks = question_attention(heads, text, query.probe, observer);
  // An old question would be the best match for a new one, and attention does not find a picture.
  const PromptMap map = query.map(prompt);
  for (std::int64_t block = 1; block < std::ssize(blocks); ++block) {
    const std::int64_t token = block * kTokensPerBlock + kTokensPerBlock / 2;
    const Extent middle = map.extent_of(token, token + 1);
    if (!overlaps(query.searched, middle) || prompt.span_at(middle.begin).picture) blocks[block] = 0;
  }
  while (findings_.hits.size() < kFocusHits) {
    const auto best = std::ranges::max_element(blocks);
    if (*best <= 0) break;
    findings_.hits.push_back((best - blocks.begin()) * kTokensPerBlock + kTokensPerBlock / 2);
    // A hit brings its neighbours into focus.
    std::fill(best - 1, best + std::min<std::ptrdiff_t>(2, blocks.end() - best), 0);
  }
}

}  // namespace longreach
