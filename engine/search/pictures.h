#pragma once

#include <span>
#include <vector>

#include "engine/search/senses.h"
#include "engine/vision/impression.h"
#include "models/text/tokenizer.h"

// Which pictures a question points to. Each is a document of its own.
namespace longreach {

std::vector<Extent> pictures_of(const PromptMap& prompt);

struct PictureMatch {
  std::size_t index = 0;
  float votes = 0;
  bool named = false;  // Whether the model might well have used one of the question's words for it.
};

// One for each impression, the best first, and of equals the last. Each piece of the question's words is a
// vote, which the pictures share by how likely the model found that piece for each.
std::vector<PictureMatch> match_pictures(std::span<const Impression* const> impressions,
                                         const models::Tokenizer& tokenizer, std::string_view question);

// Whether the documents that are no pictures have half of the question's own words, by rarity.
bool text_speaks_of(const PromptMap& prompt, std::span<const Sense> senses);

}  // namespace longreach
