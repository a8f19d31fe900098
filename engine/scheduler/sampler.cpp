#include "engine/scheduler/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace longreach {

using models::Token;

Sampler::Sampler(const SamplingOptions& options, const models::SamplingDefaults& defaults)
    : bias_(options.bias),
      repetition_penalty_(options.repetition_penalty.value_or(defaults.repetition_penalty)),
      presence_penalty_(options.presence_penalty),
      frequency_penalty_(options.frequency_penalty),
      temperature_(options.temperature),
      top_p_(options.top_p.value_or(defaults.top_p)),
      top_k_(options.top_k.value_or(defaults.top_k)),
      min_p_(options.min_p.value_or(defaults.min_p)),
      generator_(options.seed) {
  if (!std::isfinite(options.temperature) || options.temperature < 0)
    throw std::invalid_argument("--temperature must be 0 or more.");
  if (!(top_p_ > 0 && top_p_ <= 1)) throw std::invalid_argument("--top-p must be above 0, and at most 1.");
  if (top_k_ < 0) throw std::invalid_argument("--top-k must be 0, for no limit, or more.");
  if (!(min_p_ >= 0 && min_p_ <= 1)) throw std::invalid_argument("--min-p must be from 0 to 1.");
  if (!std::isfinite(repetition_penalty_) || repetition_penalty_ <= 0)
    throw std::invalid_argument("--repetition-penalty must be above 0. Use 1 for none.");
}

void Sampler::note_prompt(std::span<const Token> tokens) {
  if (repetition_penalty_ == 1) return;
  for (const Token token : tokens) {
    if (token < 0) continue;
    if (token / 64 >= std::ssize(seen_)) seen_.resize(token / 64 + 1);
    seen_[token / 64] |= std::uint64_t{1} << (token % 64);
  }
}

Token Sampler::pick(std::span<const float> logits, GrammarMatcher* grammar) {
  const bool plain = bias_.empty() && seen_.empty() && uses_.empty();
  return note_pick(plain ? draw(logits, grammar) : draw(penalized(logits), grammar));
}

bool Sampler::suits_likeliest() const {
  constexpr std::int64_t kLargestTopK = 64;
  return (temperature_ == 0 || (top_k_ > 0 && top_k_ <= kLargestTopK)) && repetition_penalty_ >= 1 &&
         presence_penalty_ >= 0 && frequency_penalty_ >= 0 &&
         std::ranges::none_of(bias_, [](const auto& entry) { return entry.second > 0; });
}

// Penalties only lower a score, so the tokens that are not listed stay at the floor or below it.
std::optional<Token> Sampler::pick(const Likeliest& likeliest, GrammarMatcher* grammar) {
  std::vector<Token> tokens;
  std::vector<float> scores;
  for (std::size_t i = 0; i < likeliest.tokens.size(); ++i) {
    const float score = penalized(likeliest.tokens[i], likeliest.logits[i]);
    if (score <= likeliest.floor || (grammar != nullptr && !grammar->allows(likeliest.tokens[i]))) continue;
    tokens.push_back(likeliest.tokens[i]);
    scores.push_back(score);
  }
  if (std::ssize(tokens) < (temperature_ == 0 ? 1 : top_k_)) return std::nullopt;
  return note_pick(tokens[draw(scores)]);
}

Token Sampler::note_pick(Token token) {
  note_prompt({&token, 1});
  if (presence_penalty_ != 0 || frequency_penalty_ != 0) ++uses_[token];
  return token;
}

float Sampler::penalized(Token token, float logit) const {
  constexpr float kLargest = std::numeric_limits<float>::max();
  if (const auto bias = bias_.find(token); bias != bias_.end()) logit += bias->second;
  // An extreme penalty must not overflow, since infinities have no softmax.
  if (token / 64 < std::ssize(seen_) && (seen_[token / 64] >> (token % 64) & 1U) != 0)
    logit = std::clamp(logit < 0 ? logit * repetition_penalty_ : logit / repetition_penalty_, -kLargest,
                       kLargest);
  if (const auto uses = uses_.find(token); uses != uses_.end())
    logit -= presence_penalty_ + frequency_penalty_ * static_cast<float>(uses->second);
  return logit;
}

std::vector<float> Sampler::penalized(std::span<const float> logits) const {
  std::vector<float> scores(logits.begin(), logits.end());
  const auto penalize = [&](Token token) {
    float& score = scores.at(token);
    score = penalized(token, logits[token]);
  };
  for (const auto& [token, bias] : bias_) penalize(token);
  for (std::size_t word = 0; word < seen_.size(); ++word) {
    for (std::uint64_t bits = seen_[word]; bits != 0; bits &= bits - 1)
      penalize(static_cast<Token>(64 * word + std::countr_zero(bits)));
  }
  for (const auto& [token, uses] : uses_) penalize(token);
  return scores;
}

// The tokens that may be drawn. Under top-p the likeliest are first, and the nucleus ends once it weighs
// `enough`.
std::vector<Token> Sampler::candidates(std::span<const float> logits, float best, double& enough) const {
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
  // Min-p keeps the likeliest, as top-p does, so it may cut early if top-p is measured against all of them.
  double least = temperature_ * std::log(double{min_p_});
  enough = std::numeric_limits<double>::infinity();
  if (top_p_ < 1) {
    double total = 0;
    for (const Token token : tokens) total += std::exp((logits[token] - best) / temperature_);
    enough = top_p_ * total;
    // All the tokens below this weigh less than top-p leaves out, which spares sorting them.
    least = std::max(least,
                     temperature_ * std::log((1 - top_p_) * total / static_cast<double>(2 * tokens.size())));
  }
  std::erase_if(tokens, [&](Token token) { return logits[token] - best < least; });
  if (top_k_ == 0 && top_p_ < 1) std::ranges::sort(tokens, likelier);
  return tokens;
}

// A model that knows the format mostly keeps to it, so a draw from all tokens is tried before the grammar
// lists its own. Keeping the first if it is allowed, and else drawing from those, has the odds of the second
// alone. That does not hold where tokens are cut by their rank, which the forbidden ones would shift.
Token Sampler::draw(std::span<const float> logits, GrammarMatcher* grammar) {
  if (grammar == nullptr) return draw(logits);
  if (temperature_ == 0 || (top_k_ == 0 && top_p_ == 1 && min_p_ == 0)) {
    if (const Token token = draw(logits); grammar->allows(token)) return token;
  }
  const std::span<const Token> allowed = grammar->allowed();
  std::vector<float> scores(allowed.size());
  std::ranges::transform(allowed, scores.begin(), [&](Token token) { return logits[token]; });
  return allowed[draw(scores)];
}

Token Sampler::draw(std::span<const float> logits) {
  // Several times as fast as max_element, which loads the best again for each token.
  const auto best = static_cast<Token>(std::ranges::find(logits, std::ranges::max(logits)) - logits.begin());
  if (temperature_ == 0) return best;

  double enough = 0;
  const std::vector<Token> tokens = candidates(logits, logits[best], enough);
  std::vector<double> cumulative;
  double nucleus = 0;
  for (const Token token : tokens) {
    cumulative.push_back(nucleus += std::exp(double{logits[token] - logits[best]} / temperature_));
    if (nucleus >= enough) break;
  }
  // The standard's distributions differ between libraries; its generators do not.
  const double uniform = static_cast<double>(generator_() >> 11) * 0x1p-53;
  return tokens[std::ranges::upper_bound(cumulative, uniform * nucleus) - cumulative.begin()];
}

}  // namespace longreach
