#include "engine/answer/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace longreach {

using models::Token;

Sampler::Sampler(const SamplingOptions& options, const models::SamplingDefaults& defaults)
    : presence_penalty_(options.presence_penalty),
      frequency_penalty_(options.frequency_penalty),
      bias_(options.bias),
      temperature_(options.temperature),
      top_p_(options.top_p.value_or(defaults.top_p)),
      top_k_(options.top_k.value_or(defaults.top_k)),
      generator_(options.seed) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    throw std::invalid_argument("--temperature must be 0 or more.");
  if (!(top_p_ > 0 && top_p_ <= 1)) throw std::invalid_argument("--top-p must be above 0, and at most 1.");
  if (top_k_ < 0) throw std::invalid_argument("--top-k must be 0, for no limit, or more.");
}

Token Sampler::pick(std::span<const float> logits) {
  std::vector<float> biased;
  if (!bias_.empty()) {
    biased.assign(logits.begin(), logits.end());
    for (const auto& [token, bias] : bias_) biased.at(token) += bias;
    logits = biased;
  }
  const Token token = draw(logits);
  if (presence_penalty_ != 0 || frequency_penalty_ != 0)
    bias_[token] -= frequency_penalty_ + (used_.insert(token).second ? presence_penalty_ : 0);
  return token;
}

// The tokens that may be drawn, the likeliest first if any are left out, and the weight of all that top-k
// keeps.
std::vector<Token> Sampler::candidates(std::span<const float> logits, float best, double& total) const {
  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto likelier = [&](Token a, Token b) {
    return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
  };
  if (top_k_ > 0) {
    const std::int64_t kept = std::min(top_k_, std::ssize(tokens));
    std::ranges::partial_sort(tokens, tokens.begin() + kept, likelier);
    tokens.resize(kept);
  }
  total = 0;
  for (const Token token : tokens) total += std::exp(double{logits[token] - best} / temperature_);
  if (top_k_ == 0 && top_p_ < 1) {
    // All the tokens below this weigh less than top-p leaves out, which spares sorting them.
    const double least =
        temperature_ * std::log((1 - top_p_) * total / static_cast<double>(2 * tokens.size()));
    std::erase_if(tokens, [&](Token token) { return logits[token] - best < least; });
    std::ranges::sort(tokens, likelier);
  }
  return tokens;
}

Token Sampler::draw(std::span<const float> logits) {
  const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  if (temperature_ == 0) return best;

  double total = 0;
  const std::vector<Token> tokens = candidates(logits, logits[best], total);
  std::vector<double> cumulative;
  double nucleus = 0;
  for (const Token token : tokens) {
    cumulative.push_back(nucleus += std::exp(double{logits[token] - logits[best]} / temperature_));
    if (nucleus >= top_p_ * total) break;
  }
  // The standard's distributions differ between libraries; its generators do not.
  const double uniform = static_cast<double>(generator_() >> 11) * 0x1p-53;
  return tokens[std::ranges::upper_bound(cumulative, uniform * nucleus) - cumulative.begin()];
}

}  // namespace longreach
