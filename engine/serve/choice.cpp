#include "engine/serve/choice.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace longreach::serve {

ScoredToken score_token(std::span<const float> logits, Token taken, std::int64_t alternatives) {
  const float best = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - best);
  const auto log_total = static_cast<float>(std::log(total));
  const auto odds_of = [&](Token token) { return Odds{token, logits[token] - best - log_total}; };

  std::vector<Token> tokens(std::min(alternatives, std::ssize(logits)));
  std::ranges::partial_sort_copy(
      std::views::iota(Token{0}, static_cast<Token>(logits.size())), tokens,
      [&](Token a, Token b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  ScoredToken scored{odds_of(taken)};
  std::ranges::transform(tokens, std::back_inserter(scored.likeliest), odds_of);
  return scored;
}

Choice::Choice(const Model::Parts& model, const Request& request, const SamplingOptions& sampling,
               std::int64_t index, std::unique_ptr<Context> context)
    : request_(request),
      index_(index),
      context_(std::move(context)),
      generation_(model, sampling,
                  std::holds_alternative<Chat>(request.prompt) ? models::TextStream::Start::kNewText
                                                               : models::TextStream::Start::kContinuation),
      stops_(request.stops) {}

Update Choice::take(std::span<const float> logits) {
  Update update{index_, stops_.push(generation_.pick(logits))};
  if (request_.alternatives) update.tokens.push_back(score_token(logits, token(), *request_.alternatives));
  if (!over()) return update;
  update.text += stops_.finish();
  update.finish = stops_.stopped() || generation_.complete() ? Finish::kStop : Finish::kLength;
  return update;
}

}  // namespace longreach::serve
