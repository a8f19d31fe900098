#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/retrieval/query_terms.h"

// Which places in a text a question points to.
namespace longreach {

// The best hits, which are never dropped. Hops start from one of them, and are ranked after them.
inline constexpr std::int64_t kSureHits = 4;

// How much each token's attention counts toward a block's score, where the user wrote those from `first` up
// to `end`. Some blocks draw attention whatever is asked. The tokens around the question show which, and so
// count against.
std::vector<float> attention_weights(std::int64_t tokens, std::int64_t first, std::int64_t end);

// What each way of searching has found.
struct Candidates {
  std::vector<std::int64_t> words;        // Tokens, best first.
  std::vector<std::int64_t> query_terms;  // The same.
  std::vector<float> attention;           // The score of each block.
  std::int64_t window_block = 0;
};

// The tokens to read around, best first. Candidates at the same position add up.
std::vector<std::int64_t> rank_hits(const PromptMap& prompt, const Candidates& candidates);

// If the first few hits have most of the question's own words, drops those of the others whose `scores`, of
// which there is one for each cell, are much below the best. They only look like an answer.
void drop_weak_hits(std::vector<std::int64_t>& hits, std::span<const QueryTerm> query_terms,
                    std::span<const float> scores);

// Puts the hops right after the sure hits.
void insert_hops(std::vector<std::int64_t>& hits, std::span<const std::int64_t> hops);

// The hits to which a sentence leads, nearest hop first. It is the one with the question's rarest word,
// near any of `starts`. A sentence leads to another if the two share a term that is in few others, and the
// second also says something of the question.
std::vector<std::int64_t> follow_hops(const PromptMap& prompt, std::span<const QueryTerm> query_terms,
                                      std::span<const std::int64_t> starts);

inline constexpr std::int64_t kProfileCells = 64;

// The best attention score in each of up to kProfileCells equal stretches of the prompt, as a share of the
// best of all.
std::vector<float> profile_attention(const PromptMap& prompt, const Candidates& candidates);

// Whether a question points to no place in particular: no far block draws much attention, and no hit says
// most of it, by the `scores` of its query terms. Attention scores are sums over `query_heads`, of all
// layers.
bool is_spread_thin(const Candidates& candidates, std::int64_t query_heads,
                    std::span<const QueryTerm> query_terms, std::span<const float> scores);

}  // namespace longreach
