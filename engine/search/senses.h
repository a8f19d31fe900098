#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/search/prompt_map.h"

// Where a text says what a question says, in its words or in others.
namespace longreach {

struct Synonym {
  std::string word;
  float likeness = 0;  // Above 0, and 1 if it may stand for the other word.
};

using FindSynonyms = std::function<std::vector<Synonym>(std::string_view word)>;

struct Mention {
  std::int64_t token = 0;
  float strength = 0;  // 1 for the term itself, and no more for a synonym.
  bool literal = false;
};

// A term of a question, and where the prompt has it or a synonym.
struct Sense {
  std::string term;
  float rarity = 0;
  std::vector<Mention> mentions;
};

// One for each term of the question, mentioned or not.
std::vector<Sense> find_senses(const PromptMap& prompt, std::string_view question,
                               const FindSynonyms& synonyms);

// For each cell, how much of the question is said within about a sentence of it.
std::vector<float> score_senses(const PromptMap& prompt, std::span<const Sense> senses);

}  // namespace longreach
