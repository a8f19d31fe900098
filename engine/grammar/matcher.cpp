#include "engine/grammar/matcher.h"

#include <xgrammar/matcher.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "engine/grammar/compiled.h"
#include "engine/grammar/turn.h"

namespace longreach {

struct GrammarMatcher::State {
  void list_allowed() {
    auto words = std::ssize(mask);
    DLTensor tensor{.data = mask.data(),
                    .device = {kDLCPU, 0},
                    .ndim = 1,
                    .dtype = xgrammar::GetBitmaskDLType(),
                    .shape = &words};
    matcher.FillNextTokenBitmask(&tensor);
    const bool whole = matcher.IsCompleted();
    for (const Token stop : stop_tokens) {
      const std::uint32_t bit = 1U << (stop % 32);
      mask[stop / 32] = whole ? mask[stop / 32] | bit : mask[stop / 32] & ~bit;
    }
    allowed.clear();
    for (Token word = 0; word < words; ++word) {
      for (std::uint32_t bits = mask[word]; bits != 0; bits &= bits - 1)
        allowed.push_back(32 * word + std::countr_zero(bits));
    }
    while (!allowed.empty() && allowed.back() >= vocabulary) allowed.pop_back();
    listed = true;
  }

  xgrammar::GrammarMatcher matcher;
  Token vocabulary;
  std::vector<Token> stop_tokens;
  std::vector<std::uint32_t> mask;
  std::vector<Token> allowed;
  bool listed = false;  // Whether that is of the present state.
};

GrammarMatcher::GrammarMatcher(const Model::Impl& model, const Grammar& grammar,
                               std::span<const Token> stop_tokens, Reasoning start, bool drops_space) {
  const Grammar::Impl& impl = grammar.impl();
  if (impl.source->model != &model)
    throw std::invalid_argument("The grammar was compiled for another model.");
  const Token vocabulary = impl.source->tokens.GetVocabSize();
  state_ = std::make_unique<State>(State{xgrammar::GrammarMatcher(impl.compiled), vocabulary,
                                         impl.source->stop_tokens,
                                         std::vector<std::uint32_t>(xgrammar::GetBitmaskSize(vocabulary))});
  std::ranges::copy(stop_tokens, std::back_inserter(state_->stop_tokens));
  std::erase_if(state_->stop_tokens, [&](Token token) { return token < 0 || token >= vocabulary; });
  state_->matcher.AcceptString({grammar::start_byte(start, drops_space)});
}

GrammarMatcher::GrammarMatcher(GrammarMatcher&&) noexcept = default;

GrammarMatcher::~GrammarMatcher() = default;

bool GrammarMatcher::allows(Token token) {
  if (std::ranges::count(state_->stop_tokens, token) > 0) return state_->matcher.IsCompleted();
  if (!state_->matcher.AcceptToken(token)) return false;
  state_->matcher.Rollback();
  return true;
}

std::span<const Token> GrammarMatcher::allowed() {
  if (!state_->listed) state_->list_allowed();
  if (state_->allowed.empty())
    throw std::runtime_error("The model has no token with which the answer could keep to its format.");
  return state_->allowed;
}

void GrammarMatcher::accept(Token token) {
  if (!state_->matcher.AcceptToken(token))
    throw std::logic_error("A token was picked that the grammar forbids.");
  state_->listed = false;
}

bool GrammarMatcher::is_exhausted() {
  if (!state_->stop_tokens.empty() || !state_->matcher.IsCompleted()) return false;
  state_->list_allowed();
  return state_->allowed.empty();
}

}  // namespace longreach
