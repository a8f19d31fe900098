#include "engine/search/chains.h"

#include <algorithm>
#include <optional>

#include "engine/search/concordance.h"
#include "engine/search/words.h"

namespace longreach {
namespace {

// Each link costs a scan of the text, and a passage of those that are reread.
constexpr std::size_t kMostLinks = 5;
// A term with more uses is a topic, and no link.
constexpr std::size_t kMostUses = 6;
constexpr std::int64_t kLinkTokens = 24;
// A mention this strong is the question's own word, or a close synonym.
constexpr float kStrong = 0.5F;

// The token that starts a word may also end the sentence before it.
Extent sentence_at(const PromptMap& prompt, std::int64_t token) {
  const Extent text = trim(prompt.text, prompt.extent_of(token, token + 1));
  return widen_to_sentences(prompt.text, {std::max(text.begin, text.end - 1), text.end});
}

// The use of the question's rarest word near any of `starts`. Synonyms do not count, since a word that the
// text lacks is the rarest of all.
std::optional<std::int64_t> key_mention(std::span<const Sense> senses, std::span<const std::int64_t> starts) {
  std::optional<std::int64_t> best;
  float rarest = 0;
  for (const std::int64_t start : starts) {
    for (const Sense& sense : senses) {
      for (const Mention& mention : sense.mentions) {
        if (sense.rarity <= rarest || !mention.literal || std::abs(mention.token - start) > kLinkTokens)
          continue;
        best = mention.token;
        rarest = sense.rarity;
      }
    }
  }
  return best;
}

// The summed rarity of the senses that a sentence mentions strongly.
float relevance(const PromptMap& prompt, std::span<const Sense> senses, const Extent& sentence) {
  const std::int64_t first = prompt.token_holding(sentence.begin);
  const std::int64_t end = prompt.token_at(sentence.end);
  const auto within = [&](const Mention& mention) {
    return mention.strength >= kStrong && first <= mention.token && mention.token < end;
  };
  float sum = 0;
  for (const Sense& sense : senses) sum += std::ranges::any_of(sense.mentions, within) ? sense.rarity : 0;
  return sum;
}

}  // namespace

std::vector<std::int64_t> follow_chain(const PromptMap& prompt, std::span<const Sense> senses,
                                       std::span<const std::int64_t> starts) {
  std::set<std::string> known;
  for (const Sense& sense : senses) known.insert(sense.term);
  std::vector<Extent> visited;
  std::vector<std::int64_t> links;
  for (std::optional<std::int64_t> at = key_mention(senses, starts); at && links.size() < kMostLinks;) {
    std::set<std::string> fresh;
    for (const Word& word : content_words(visited.emplace_back(sentence_at(prompt, *at)).of(prompt.text))) {
      if (known.insert(word.term).second) fresh.insert(word.term);
    }
    at.reset();
    float best = 0;
    for (const auto& [term, uses] : find_uses(prompt, fresh)) {
      if (uses.tokens.size() > kMostUses) continue;
      for (const std::int64_t use : uses.tokens) {
        const Extent sentence = sentence_at(prompt, use);
        const float worth = relevance(prompt, senses, sentence) / static_cast<float>(uses.tokens.size());
        if (worth <= best || std::ranges::find(visited, sentence) != visited.end()) continue;
        best = worth;
        at = use;
      }
    }
    if (at) links.push_back(*at);
  }
  return links;
}

}  // namespace longreach
