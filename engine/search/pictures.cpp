#include "engine/search/pictures.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/search/words.h"
#include "engine/vision/marks.h"

namespace longreach {
namespace {

// The part of each vote that goes to no picture, so that a piece which none makes likely decides nothing.
constexpr float kBackground = 1e-2F;
// A model is surer than it is right, so probabilities count by this power.
constexpr float kTempering = 0.7F;
constexpr float kLeastNamed = 0.05F;

}  // namespace

std::vector<Extent> pictures_of(const PromptMap& prompt) {
  std::vector<Extent> pictures;
  std::ranges::copy_if(prompt.documents, std::back_inserter(pictures),
                       [&](const Extent& document) { return is_picture(document.of(prompt.text)); });
  return pictures;
}

std::vector<PictureMatch> match_pictures(std::span<const Impression* const> impressions,
                                         const models::Tokenizer& tokenizer, std::string_view question) {
  std::set<std::uint32_t> pieces;
  std::set<std::uint32_t> whole_words;
  for (const Word& word : content_words(question)) {
    whole_words.insert(Impression::piece_of(word.text));
    for (const models::Token token : tokenizer.encode(" " + std::string(word.text)))
      pieces.insert(Impression::piece_of(tokenizer.bytes(token)));
  }
  std::vector<PictureMatch> matches(impressions.size());
  for (std::size_t index = matches.size(); PictureMatch & match : matches) {
    match.index = --index;
    match.named = std::ranges::any_of(whole_words, [&](std::uint32_t word) {
      return impressions[index]->probability(word) >= kLeastNamed;
    });
  }
  for (const std::uint32_t piece : pieces) {
    const auto claim = [&](const PictureMatch& match) {
      return std::pow(impressions[match.index]->probability(piece), kTempering);
    };
    float total = std::pow(kBackground, kTempering);
    for (const PictureMatch& match : matches) total += claim(match);
    for (PictureMatch& match : matches) match.votes += claim(match) / total;
  }
  std::ranges::stable_sort(matches, std::greater(), &PictureMatch::votes);
  return matches;
}

bool text_speaks_of(const PromptMap& prompt, std::span<const Sense> senses) {
  const auto in_text = [&](const Mention& mention) {
    return mention.literal && overlaps(prompt.documents, prompt.extent_of(mention.token, mention.token + 1));
  };
  float balance = 0;
  for (const Sense& sense : senses)
    balance += std::ranges::any_of(sense.mentions, in_text) ? sense.rarity : -sense.rarity;
  return !senses.empty() && balance >= 0;
}

}  // namespace longreach
