#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "models/text/tokenizer.h"

// Which blocks of a text a question points to.
namespace longreach {

// How much each token's attention counts toward heat, where the user wrote those from `first` up to `end`.
// Some blocks are hot whatever is asked. The tokens around the question show which, and so count against.
std::vector<float> heat_weights(std::int64_t tokens, std::int64_t first, std::int64_t end);

// For each full block of `text`, its BM25 score for the tokens of `question`, whatever their ASCII case.
std::vector<float> match_words(const models::Tokenizer& tokenizer, std::span<const models::Token> text,
                               std::string_view question);

// The blocks that have heat or words above zero, best first. `heat` may be the longer.
std::vector<std::int64_t> rank_blocks(std::span<const float> heat, std::span<const float> words,
                                      std::int64_t window_block);

}  // namespace longreach
