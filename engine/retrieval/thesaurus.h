#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/executor/engine_impl.h"
#include "engine/retrieval/query_terms.h"
#include "models/text/tokenizer.h"

namespace longreach {

// Words of like meaning, by the model's own embeddings. It knows the words that are a token, or mostly their
// first token, after a space. The engine and the tokenizer must outlive it.
class Thesaurus {
 public:
  Thesaurus(Engine::Impl& engine, const models::Tokenizer& tokenizer);

  // The word itself may be among them.
  std::vector<Synonym> synonyms(std::string_view word) const;

 private:
  using Vector = std::vector<float>;

  std::vector<Vector> embed(std::span<const Token> tokens) const;
  // Of unit length, and without the part that all tokens share.
  std::vector<Vector> directions(std::span<const Token> tokens) const;
  // The tokens whose embeddings reach farthest in that direction.
  std::vector<Token> tokens_toward(const Vector& direction) const;

  Engine::Impl& engine_;
  const models::Tokenizer& tokenizer_;
  std::vector<Token> sample_;  // Spread over the vocabulary.
  Vector common_;              // The direction of their mean, along which frequent tokens lie.
};

}  // namespace longreach
