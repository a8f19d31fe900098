#pragma once

#include <memory>
#include <span>

#include "engine/answer/generation.h"
#include "engine/serve/stop_strings.h"
#include "engine/service.h"

namespace longreach::serve {

ScoredToken score_token(std::span<const float> logits, Token taken, std::int64_t alternatives);

// One answer to a request, with its own context. The model and the request must outlive it.
class Choice {
 public:
  // `prompt` is what the context holds, with negative tokens for the rows of pictures.
  Choice(const Model::Parts& model, const Request& request, const SamplingOptions& sampling,
         std::int64_t index, std::unique_ptr<Context> context, std::span<const Token> prompt);

  // Picks the next token.
  Update take(std::span<const float> logits);

  bool over() const { return stops_.stopped() || generation_.over(); }
  Context& context() const { return *context_; }
  Token token() const { return generation_.token(); }

 private:
  const Request& request_;
  std::int64_t index_;
  std::unique_ptr<Context> context_;
  Generation generation_;
  StopStrings stops_;
};

}  // namespace longreach::serve
