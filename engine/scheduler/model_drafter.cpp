#include "engine/scheduler/model_drafter.h"

#include <algorithm>
#include <cmath>

#include "engine/executor/draft_engine.h"
#include "engine/executor/engine_impl.h"
#include "engine/log_softmax.h"

namespace longreach {
namespace {

constexpr double kPriorHits = 4;
constexpr double kHitDecay = 0.97;
// Of a token that has yet to be drafted.
constexpr double kUsualHit = 0.6;

double bytes_a_token(const Engine& engine) {
  const RankPlan& rank = engine.impl().plan.ranks.front();
  return static_cast<double>(rank.weights_bytes - rank.idle_bytes);
}

// Two models agree on the likeliest token more often than its probability says.
double chance_of_agreement(double probability) { return 0.25 + 0.72 * probability; }

}  // namespace

ModelDrafter::ModelDrafter(const Engine& engine)
    : engine_(*engine.impl().draft),
      vocabulary_(std::min(engine.impl().config.vocabulary, engine_.engine().impl().config.vocabulary)),
      step_cost_(bytes_a_token(engine_.engine()) / bytes_a_token(engine)) {}

// The end of the prompt takes half of its context at most.
std::vector<Token> ModelDrafter::tokens_of(const PromptLookup& answer) const {
  std::vector<Token> tokens = answer.end_of_prompt(engine_.tokens() / 2);
  tokens.insert(tokens.end(), answer.answer().begin(), answer.answer().end());
  std::erase_if(tokens, [&](Token token) { return token < 0 || token >= vocabulary_; });
  return tokens;
}

void ModelDrafter::learn(std::span<const Token> tokens) {
  hits_ *= kHitDecay;
  expected_ *= kHitDecay;
  for (std::size_t i = 0; i < std::min(tokens.size(), last_.tokens.size()); ++i) {
    expected_ += last_.chances[i];
    if (tokens[i] != last_.tokens[i]) break;
    ++hits_;
  }
  last_ = {};
}

Draft ModelDrafter::draft(const PromptLookup& answer, std::int64_t most, const DraftCosts& costs) {
  std::vector<Token> tokens = tokens_of(answer);
  if (held_.empty() || tokens.size() <= held_.size() ||
      !std::ranges::equal(held_, std::span(tokens).first(held_.size()))) {
    context_.emplace(engine_.engine());
    held_.clear();
    last_ = {};
  }
  const std::span<const Token> fresh = std::span(tokens).subspan(held_.size());
  learn(fresh);
  most = std::min(most, engine_.tokens() - std::ssize(tokens));
  const double trust = (hits_ + kPriorHits) / (expected_ + kPriorHits);
  DraftCosts whole = costs;
  whole.row += step_cost_;

  Draft draft;
  const auto is_worth_more = [&] {
    std::vector<double> chances = draft.chances;
    chances.push_back(std::min(trust * kUsualHit, 1.0));
    return std::ssize(draft.tokens) < most && worth_checking(chances, whole) == std::ssize(chances);
  };
  if (fresh.empty() || !is_worth_more()) return draft;
  held_.clear();  // After a failure, the context starts afresh.
  std::span<const float> logits = context_->extend(fresh);
  held_ = tokens;
  for (std::optional<Context> ahead;;) {
    const std::span<const float> shared = logits.first(vocabulary_);
    const auto token = static_cast<Token>(std::ranges::max_element(shared) - shared.begin());
    last_.tokens.push_back(token);
    last_.chances.push_back(chance_of_agreement(std::exp(LogSoftmax(shared)[token])));
    draft.tokens.push_back(token);
    draft.chances.push_back(std::min(trust * last_.chances.back(), 1.0));
    if (!is_worth_more()) return draft;
    if (!ahead) ahead.emplace(*context_);
    logits = ahead->extend({&token, 1});
  }
}

}  // namespace longreach
