#include "engine/retrieval/thesaurus.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/prompt/words.h"

namespace longreach {
namespace {

// The decoder's workspace holds a page of rows.
constexpr std::int64_t kSampleTokens = kernels::kPageTokens;
constexpr std::int64_t kCandidates = 128;
// Shorter words are mostly parts of others.
constexpr std::size_t kShortestWord = 3;
// Likeness rises from 0 to 1 between these cosines, in units of the spread of a word's cosines with any
// tokens. That spread depends on the hidden size and on the word.
constexpr float kUnlike = 2.5F;
constexpr float kAlike = 7;

float dot(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

void normalise(std::span<float> vector) {
  const float length = std::sqrt(dot(vector, vector));
  if (length == 0) return;
  for (float& value : vector) value /= length;
}

// The word that a token's bytes are, if they are a space and one word.
std::string_view word_of(std::string_view bytes) {
  if (bytes.size() <= kShortestWord || bytes.front() != ' ') return {};
  bytes.remove_prefix(1);
  bool whole = false;
  for_each_word(bytes, [&](Extent word) { whole |= word.of(bytes) == bytes; });
  return whole ? bytes : std::string_view();
}

}  // namespace

Thesaurus::Thesaurus(Engine::Impl& engine, const models::Tokenizer& tokenizer)
    : engine_(engine), tokenizer_(tokenizer), common_(engine.config.hidden_size) {
  const std::int64_t vocabulary = std::min(engine.config.vocabulary, tokenizer.size());
  for (std::int64_t i = 0; i < kSampleTokens; ++i)
    sample_.push_back(static_cast<Token>((2 * i + 1) * vocabulary / (2 * kSampleTokens)));
  for (const Vector& row : embed(sample_)) std::ranges::transform(common_, row, common_.begin(), std::plus());
  normalise(common_);
}

std::vector<Synonym> Thesaurus::synonyms(std::string_view word) const {
  // The tokens of a number say nothing of what it means.
  if (word.find_first_of("0123456789") != std::string_view::npos) return {};
  const std::vector<Token> tokens =
      tokenizer_.encode(std::vector<models::Segment>{{' ' + lower_case(word)}}).tokens;
  if (tokens.empty() || 2 * word_of(tokenizer_.bytes(tokens.front())).size() < word.size()) return {};
  const Vector own = directions(std::span(tokens).first(1)).front();

  float squares = 0;
  for (const Vector& other : directions(sample_)) squares += std::pow(dot(own, other), 2.0F);
  const float spread = std::sqrt(squares / kSampleTokens);

  std::vector<Token> candidates = tokens_toward(own);
  std::erase_if(candidates, [&](Token token) { return word_of(tokenizer_.bytes(token)).empty(); });
  std::vector<Synonym> synonyms;
  for (auto token = candidates.begin(); const Vector& other : directions(candidates)) {
    const std::string_view text = word_of(tokenizer_.bytes(*token++));
    const float likeness = (dot(own, other) / spread - kUnlike) / (kAlike - kUnlike);
    if (likeness > 0) synonyms.push_back({std::string(text), std::min(likeness, 1.0F)});
  }
  return synonyms;
}

std::vector<Thesaurus::Vector> Thesaurus::embed(std::span<const Token> tokens) const {
  if (tokens.empty()) return {};
  require_tokens(engine_.config, tokens);
  const Vector rows =
      std::move(engine_.executor.execute(executor::Embed{{tokens.begin(), tokens.end()}}).front().values);
  std::vector<Vector> vectors;
  for (auto row = rows.begin(); row != rows.end(); row += engine_.config.hidden_size)
    vectors.emplace_back(row, row + engine_.config.hidden_size);
  return vectors;
}

std::vector<Thesaurus::Vector> Thesaurus::directions(std::span<const Token> tokens) const {
  std::vector<Vector> vectors = embed(tokens);
  for (Vector& vector : vectors) {
    const float shared = dot(vector, common_);
    for (std::size_t i = 0; i < vector.size(); ++i) vector[i] -= shared * common_[i];
    normalise(vector);
  }
  return vectors;
}

std::vector<Token> Thesaurus::tokens_toward(const Vector& direction) const {
  engine_.executor.execute(executor::Project{direction});
  const std::span<const float> reach = engine_.download(0, 0);
  std::vector<Token> tokens(reach.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  const auto end = tokens.begin() + std::min(kCandidates, std::ssize(tokens));
  std::ranges::partial_sort(tokens, end, {}, [&](Token token) { return std::pair(-reach[token], token); });
  tokens.erase(end, tokens.end());
  return tokens;
}

}  // namespace longreach
