#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/prompt/prompt.h"

// Where a text says what a question says, in its words or in others.
namespace longreach {

struct Synonym {
  std::string word;
  float likeness = 0;  // Above 0, and 1 if it may stand for the other word.
};

// Each look-up reads the whole table of embeddings, so only a question's first words get one.
inline constexpr std::size_t kMostLookUps = 16;

using FindSynonyms = std::function<std::vector<Synonym>(std::string_view word)>;

struct Mention {
  std::int64_t token = 0;
  float strength = 0;  // 1 for the term itself, and no more for a synonym.
  bool literal = false;
};

// A term of a question, and where the prompt has it or a synonym.
struct QueryTerm {
  std::string term;
  float idf = 0;
  std::vector<Mention> mentions;
};

// One for each term of the question, mentioned or not.
std::vector<QueryTerm> find_query_terms(const PromptMap& prompt, std::string_view question,
                                        const FindSynonyms& synonyms);

// For each cell, how much of the question is said within about a sentence of it.
std::vector<float> score_query_terms(const PromptMap& prompt, std::span<const QueryTerm> query_terms);

// Frees the other mentions, which measure_support() does not need.
void keep_mentions_within(const PromptMap& prompt, std::span<const Extent> passages,
                          std::span<QueryTerm> query_terms);

// From 0 to 1: how much of a question the passages say, in the places where they say what the answer adds to
// it. An answer that adds nothing, such as a plain yes, counts as said everywhere.
float measure_support(const PromptMap& prompt, std::span<const QueryTerm> query_terms,
                      std::span<const Extent> passages, std::string_view answer);

}  // namespace longreach
