#include "engine/retrieval/passages.h"

#include <algorithm>
#include <map>

namespace longreach {

Extent best_sentence(std::string_view text, Extent chunk, const WeightedTerms& terms) {
  Extent best;
  float most = -1;
  for_each_statement(text, chunk, [&](Extent sentence) {
    const float share = terms.share_in(sentence.of(text));
    if (share >= most) best = sentence;
    most = std::max(most, share);
  });
  return best;
}

std::vector<Passage> best_first(std::vector<RankedPassage> ranked) {
  std::ranges::sort(ranked, {}, &RankedPassage::rank);
  std::vector<Passage> passages(ranked.size());
  std::ranges::transform(ranked, passages.begin(), &RankedPassage::passage);
  return passages;
}

std::vector<Passage> choose_passages(const TextIndex& index, const Prompt& prompt,
                                     const HeadingTokens& span_heading, std::span<const std::size_t> ranked,
                                     const WeightedTerms& terms, std::int64_t budget) {
  const PromptMap map = prompt.map();
  const std::span<const Chunk> chunks = index.chunks();
  const auto tokens_of = [&](Extent extent) { return map.token_at(extent.end) - map.token_at(extent.begin); };
  if (!ranked.empty() && tokens_of(chunks[ranked.front()].extent) > budget) {
    Extent start = best_sentence(prompt.text, chunks[ranked.front()].extent, terms);
    start.end = std::min(start.end, map.extent_of(0, map.token_at(start.begin) + budget).end);
    return {{widen_to_characters(prompt.text, start)}};
  }

  std::map<std::size_t, std::size_t> ranks;  // Of the chunks that are taken.
  // Whether the one before it is taken too, and is of its span and its section.
  const auto goes_on = [&](std::size_t chunk) {
    if (chunk == 0 || !ranks.contains(chunk) || !ranks.contains(chunk - 1)) return false;
    const auto& [before, heading] = chunks[chunk - 1];
    const bool titles = chunks[chunk].heading.end == before.end;
    return &prompt.span_at(before.begin) == &prompt.span_at(chunks[chunk].extent.begin) && !titles &&
           (chunks[chunk].heading == heading || chunks[chunk].heading.begin >= before.begin);
  };
  for (const std::size_t chunk : ranked) {
    if (!ranks.emplace(chunk, ranks.size()).second) continue;
    const auto& [own, heading] = chunks[chunk];
    // It brings the space that joins it to others, or else the headings over a new passage.
    const Extent joined{goes_on(chunk) ? chunks[chunk - 1].extent.end : own.begin,
                        goes_on(chunk + 1) ? chunks[chunk + 1].extent.begin : own.end};
    const bool joins = goes_on(chunk) || goes_on(chunk + 1);
    const std::int64_t cost =
        tokens_of(joined) + (joins ? 0 : tokens_of(heading) + span_heading(prompt.span_at(own.begin)));
    if (cost <= budget || ranks.size() == 1) {
      budget -= cost;
    } else {
      ranks.erase(chunk);
    }
  }

  std::vector<RankedPassage> runs;
  for (const auto& [chunk, rank] : ranks) {
    const auto& [extent, heading] = chunks[chunk];
    // A heading by itself comes with what follows it.
    if (ranks.contains(chunk + 1) && chunks[chunk + 1].heading == extent) continue;
    if (!goes_on(chunk)) runs.push_back({rank, {extent, heading}});
    runs.back().rank = std::min(runs.back().rank, rank);
    runs.back().passage.extent.end = extent.end;
  }
  return best_first(std::move(runs));
}

}  // namespace longreach
