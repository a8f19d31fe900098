#include "engine/serve/choice.h"

#include <algorithm>
#include <ranges>

#include "engine/answer/log_softmax.h"

namespace longreach::serve {

ScoredToken score_token(std::span<const float> logits, Token taken, std::int64_t alternatives) {
  const LogSoftmax chances(logits);
  const auto odds_of = [&](Token token) { return Odds{token, static_cast<float>(chances[token])}; };

  std::vector<Token> tokens(std::min(alternatives, std::ssize(logits)));
  std::ranges::partial_sort_copy(
      std::views::iota(Token{0}, static_cast<Token>(logits.size())), tokens,
      [&](Token a, Token b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  ScoredToken scored{odds_of(taken)};
  scored.likeliest.reserve(tokens.size());
  std::ranges::transform(tokens, std::back_inserter(scored.likeliest), odds_of);
  return scored;
}

Choice::Choice(const Model::Parts& model, const Request& request, const SamplingOptions& sampling,
               std::int64_t index, std::unique_ptr<Context> context, std::span<const Token> prompt)
    : request_(request),
      index_(index),
      context_(std::move(context)),
      generation_(model, sampling,
                  std::holds_alternative<Chat>(request.prompt) && !request.continue_final_message
                      ? models::TextStream::Start::kNewText
                      : models::TextStream::Start::kContinuation),
      stops_(request.stops) {
  generation_.note_prompt(prompt);
}

Update Choice::take(std::span<const float> logits) {
  Update update{index_, stops_.push(generation_.pick(logits))};
  if (request_.alternatives) update.tokens.push_back(score_token(logits, token(), *request_.alternatives));
  if (!over()) return update;
  update.text += stops_.finish();
  update.finish = stops_.stopped() || generation_.complete() ? Finish::kStop : Finish::kLength;
  return update;
}

}  // namespace longreach::serve
