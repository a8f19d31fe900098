#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace longreach {

using models::Token;

Sampler::Sampler(const SamplingOptions& options) : options_(options), generator_(options.seed) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    throw std::invalid_argument("--temperature must be 0 or more.");
  if (!(options.top_p > 0 && options.top_p <= 1))
    throw std::invalid_argument("--top-p must be above 0, and at most 1.");
  if (options.top_k < 0) throw std::invalid_argument("--top-k must be 0, for no limit, or more.");
}

Token Sampler::pick(std::span<const float> logits) {
  const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (options_.temperature == 0) return best;

  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  if (options_.top_k > 0 || options_.top_p < 1) {
    const std::int64_t kept =
        options_.top_k > 0 ? std::min(options_.top_k, std::ssize(tokens)) : std::ssize(tokens);
    std::ranges::partial_sort(tokens, tokens.begin() + kept, [&](Token a, Token b) {
      return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
    });
    tokens.resize(kept);
  }

  std::vector<double> cumulative;
  cumulative.reserve(tokens.size());
  double total = 0;
  for (const Token token : tokens) {
    cumulative.push_back(total += std::exp(double{logits[token] - logits[best]} / options_.temperature));
  }
  const double nucleus = *std::ranges::lower_bound(cumulative, options_.top_p * total);
  // The standard's distributions differ between libraries; its generators do not.
  const double uniform = static_cast<double>(generator_() >> 11) * 0x1p-53;
  return tokens[std::ranges::upper_bound(cumulative, uniform * nucleus) - cumulative.begin()];
}

}  // namespace longreach
