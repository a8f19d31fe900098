#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Which places in a text a question points to.
namespace longreach {

// How much each token's attention counts toward heat, where the user wrote those from `first` up to `end`.
// Some blocks are hot whatever is asked. The tokens around the question show which, and so count against.
std::vector<float> heat_weights(std::int64_t tokens, std::int64_t first, std::int64_t end);

// The tokens to read around, best first: the `matches` of the question's words, in their order, and among
// them the middles of the blocks whose `heat` is above zero.
std::vector<std::int64_t> rank_places(std::span<const std::int64_t> matches, std::span<const float> heat,
                                      std::int64_t window_block);

}  // namespace longreach
