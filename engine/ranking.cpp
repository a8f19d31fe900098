#include "engine/ranking.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <unordered_map>

#include "engine/sentences.h"
#include "kernels/blocks.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;
using models::Token;

// A block must be this many times hotter for a token of the question than for one around it.
constexpr float kBackgroundFactor = 3;
// BM25's usual saturation. Blocks are all of one length, so it needs no other term.
constexpr float kSaturation = 1.2F;
// What a word counts in the blocks next to its own, since blocks cut sentences anywhere.
constexpr float kNeighbourShare = 0.3F;
// Rank r of a list, from 0, is worth 1 / (kRankOffset + r). So few passages fit that the offset is small: the
// best of one list should beat what is middling in both.
constexpr float kRankOffset = 2;
// Nearness alone heats the window, so it is ranked apart, and is worth less.
constexpr float kWindowWorth = 0.5F;

// Empty for white space and punctuation.
std::string term_of(std::string_view bytes) {
  std::string term(trim(bytes, {0, std::ssize(bytes)}).of(bytes));
  bool word = false;
  for (char& c : term) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
    word |= (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || (c & 0x80) != 0;
  }
  return word ? term : "";
}

// The indices of the scores above zero, highest first, and ties in order.
std::vector<std::int64_t> best_first(std::span<const float> scores) {
  std::vector<std::int64_t> order;
  for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > 0) order.push_back(i);
  }
  std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) { return scores[a] > scores[b]; });
  return order;
}

// `places` holds the block of each use of one term, in order.
void add_term(std::span<const std::int32_t> places, std::span<float> scores) {
  std::vector<float> counts(scores.size() + 2);  // With a block to spare at each end.
  float holders = 0;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (i == 0 || places[i] != places[i - 1]) ++holders;
    counts[places[i]] += kNeighbourShare;
    counts[places[i] + 1] += 1;
    counts[places[i] + 2] += kNeighbourShare;
  }
  const float rarity = std::log((static_cast<float>(scores.size()) + 1) / (holders + 0.5F));
  for (std::size_t block = 0; block < scores.size(); ++block) {
    scores[block] += rarity * counts[block + 1] / (counts[block + 1] + kSaturation);
  }
}

}  // namespace

std::vector<float> heat_weights(std::int64_t tokens, std::int64_t first, std::int64_t end) {
  const auto share = [](std::int64_t count) {
    return 1 / static_cast<float>(std::max<std::int64_t>(count, 1));
  };
  std::vector<float> weights(tokens, -kBackgroundFactor * share(tokens - (end - first)));
  std::fill(weights.begin() + first, weights.begin() + end, share(end - first));
  return weights;
}

std::vector<float> match_words(const models::Tokenizer& tokenizer, std::span<const Token> text,
                               std::string_view question) {
  // After a space, the first word is cut into tokens as it is within a sentence.
  std::unordered_map<std::string, std::int32_t> terms;
  for (const Token token : tokenizer.encode(" " + std::string(question))) {
    if (const std::string term = term_of(tokenizer.bytes(token)); !term.empty())
      terms.emplace(term, terms.size());
  }
  std::vector<std::int32_t> term_index(tokenizer.size(), -1);
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (const auto term = terms.find(term_of(tokenizer.bytes(token))); term != terms.end())
      term_index[token] = term->second;
  }

  std::vector<float> scores(text.size() / kBlockTokens);
  std::vector<std::vector<std::int32_t>> places(terms.size());
  for (std::int64_t i = 0; i < std::ssize(scores) * kBlockTokens; ++i) {
    if (term_index[text[i]] >= 0)
      places[term_index[text[i]]].push_back(static_cast<std::int32_t>(i / kBlockTokens));
  }
  for (const std::vector<std::int32_t>& of_term : places) add_term(of_term, scores);
  return scores;
}

std::vector<std::int64_t> rank_blocks(std::span<const float> heat, std::span<const float> words,
                                      std::int64_t window_block) {
  const std::int64_t blocks = std::ssize(words);
  std::vector<float> worth(blocks);
  const auto add_list = [&](std::span<const float> scores, std::int64_t first, std::int64_t end,
                            float share) {
    if (first >= end) return;
    float place = kRankOffset;
    for (const std::int64_t i : best_first(scores.subspan(first, end - first)))
      worth[first + i] += share / place++;
  };
  // The first block draws attention that says nothing of its text.
  add_list(heat, 1, std::min(window_block, blocks), 1);
  add_list(heat, std::max<std::int64_t>(window_block, 1), blocks, kWindowWorth);
  add_list(words, 0, blocks, 1);
  return best_first(worth);
}

}  // namespace longreach
