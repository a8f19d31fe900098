#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/grammar.h"
#include "engine/prompt/answer_form.h"

namespace longreach {

// Follows one answer through a grammar. A stop token is allowed only where the answer may end.
class GrammarMatcher {
 public:
  // `stop_tokens` are beside the model's own. The decoder `drops_space` at the start of a SentencePiece text.
  // Throws std::invalid_argument for a grammar of another model.
  GrammarMatcher(const Model::Impl& model, const Grammar& grammar, std::span<const Token> stop_tokens,
                 Reasoning start, bool drops_space);
  GrammarMatcher(GrammarMatcher&&) noexcept;
  ~GrammarMatcher();

  // Far quicker than allowed(), for one token.
  bool allows(Token token);
  // In rising order. They last until the next call. Throws std::runtime_error if there is none.
  std::span<const Token> allowed();

  // One that is allowed, and is no stop token.
  void accept(Token token);
  // Whether the answer is whole, and nothing can follow. It serves a model that has no stop token.
  bool is_exhausted();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace longreach
