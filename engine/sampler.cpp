#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace longreach {

using models::Token;

Sampler::Sampler(const SamplingOptions& options, const models::SamplingDefaults& defaults)
    : temperature_(options.temperature),
      top_p_(options.top_p.value_or(defaults.top_p)),
      top_k_(options.top_k.value_or(defaults.top_k)),
      generator_(options.seed) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    throw std::invalid_argument("--temperature must be 0 or more.");
  if (!(top_p_ > 0 && top_p_ <= 1)) throw std::invalid_argument("--top-p must be above 0, and at most 1.");
  if (top_k_ < 0) throw std::invalid_argument("--top-k must be 0, for no limit, or more.");
}

Token Sampler::pick(std::span<const float> logits) {
  const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (temperature_ == 0) return best;

  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  if (top_k_ > 0 || top_p_ < 1) {
    const std::int64_t kept = top_k_ > 0 ? std::min(top_k_, std::ssize(tokens)) : std::ssize(tokens);
    std::ranges::partial_sort(tokens, tokens.begin() + kept, [&](Token a, Token b) {
      return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
    });
    tokens.resize(kept);
  }

  std::vector<double> cumulative;
  cumulative.reserve(tokens.size());
  double total = 0;
  for (const Token token : tokens) {
    cumulative.push_back(total += std::exp(double{logits[token] - logits[best]} / temperature_));
  }
  const double nucleus = *std::ranges::lower_bound(cumulative, top_p_ * total);
  // The standard's distributions differ between libraries; its generators do not.
  const double uniform = static_cast<double>(generator_() >> 11) * 0x1p-53;
  return tokens[std::ranges::upper_bound(cumulative, uniform * nucleus) - cumulative.begin()];
}

}  // namespace longreach
