#include "models/text/subwords.h"

#include <algorithm>

#include "models/utf8.h"

namespace longreach::models {

void WordPiece::cut(const PieceTable& pieces, std::string_view word, std::vector<Token>& tokens) const {
  if (word.size() - std::ranges::count_if(word, utf8::is_continuation) > most_characters)
    return tokens.push_back(unknown);
  const std::size_t before = tokens.size();
  for (std::string candidate; !word.empty(); candidate = continuation) {
    const std::size_t marked = candidate.size();
    candidate += word.substr(0, pieces.longest());
    std::optional<Token> found;
    std::size_t size = candidate.size() - marked;
    for (; size > 0; --size) {
      if (size < word.size() && utf8::is_continuation(word[size])) continue;
      found = pieces.find(std::string_view(candidate).substr(0, marked + size));
      if (found) break;
    }
    if (!found) {
      tokens.resize(before);
      return tokens.push_back(unknown);
    }
    tokens.push_back(*found);
    word.remove_prefix(size);
  }
}

// SentencePiece puts an unknown character 10 below the rarest piece.
Unigram::Unigram(std::vector<double> scores, Token unknown)
    : scores_(std::move(scores)), unknown_(unknown), unknown_score_(std::ranges::min(scores_) - 10) {}

// The Viterbi algorithm. Of equal sums the first stays, as in Hugging Face's tokenizers.
void Unigram::cut(const PieceTable& pieces, std::string_view word, std::vector<Token>& tokens) const {
  // The best cut of the bytes before a place, by its last piece.
  struct Path {
    double score = 0;
    Token last = 0;
    std::uint32_t last_size = 0;
  };
  std::vector<Path> best(word.size() + 1);
  for (std::size_t start = 0; start < word.size(); start += utf8::first(word.substr(start)).size) {
    const auto offer = [&](Token id, std::size_t size, double score) {
      Path& path = best[start + size];
      score += best[start].score;
      if (path.last_size == 0 || score > path.score) path = {score, id, static_cast<std::uint32_t>(size)};
    };
    const std::string_view rest = word.substr(start);
    std::uint64_t hash = PieceTable::kEmptyHash;
    for (std::size_t size = 0; size < rest.size() && size <= pieces.longest();) {
      const std::string_view character = rest.substr(size, utf8::first(rest.substr(size)).size);
      hash = PieceTable::hash(character, hash);
      size += character.size();
      if (const std::optional<Token> id = pieces.find(rest.substr(0, size), hash)) {
        offer(*id, size, scores_[*id]);
      } else if (size == character.size()) {
        offer(unknown_, size, unknown_score_);
      }
    }
  }
  const std::int64_t before = std::ssize(tokens);
  for (std::size_t end = word.size(); end > 0; end -= best[end].last_size) {
    const Token id = best[end].last;
    if (id != unknown_ || end == word.size() || tokens.back() != unknown_) tokens.push_back(id);
  }
  std::reverse(tokens.begin() + before, tokens.end());
}

}  // namespace longreach::models
