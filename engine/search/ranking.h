#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/search/senses.h"

// Which places in a text a question points to.
namespace longreach {

// The best places, which are never dropped. A chain starts from one of them, and is ranked after them.
inline constexpr std::int64_t kSurePlaces = 4;

// How much each token's attention counts toward heat, where the user wrote those from `first` up to `end`.
// Some blocks are hot whatever is asked. The tokens around the question show which, and so count against.
std::vector<float> heat_weights(std::int64_t tokens, std::int64_t first, std::int64_t end);

// What each way of searching has found.
struct Leads {
  std::vector<std::int64_t> words;   // Tokens, best first.
  std::vector<std::int64_t> senses;  // The same.
  std::vector<float> heat;           // Of each block.
  std::int64_t window_block = 0;
};

// The tokens to read around, best first. Leads to the same place add up.
std::vector<std::int64_t> rank_places(const PromptMap& prompt, const Leads& leads);

// If the first few places have most of the question's own words, drops those of the others whose `scores`, of
// which there is one for each cell, are much below the best. They only look like an answer.
void drop_weak_places(std::vector<std::int64_t>& places, std::span<const Sense> senses,
                      std::span<const float> scores);

// Puts the links of a chain right after the sure places.
void insert_chain(std::vector<std::int64_t>& places, std::span<const std::int64_t> links);

}  // namespace longreach
