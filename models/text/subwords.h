#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/piece_table.h"

// The two ways in which encoders cut a word into pieces. Both append the ids of a word of valid UTF-8, in
// time that is linear in its size.
namespace longreach::models {

// The longest piece first. A word that is too long, or cannot be covered, is one unknown token.
struct WordPiece {
  void cut(const PieceTable& pieces, std::string_view word, std::vector<Token>& tokens) const;

  Token unknown = 0;
  std::string continuation;  // What stands before a piece that does not start its word.
  std::size_t most_characters = 0;
};

// The pieces with the highest sum of scores. A run of characters that have none is one unknown token.
class Unigram {
 public:
  // There must be a score for each piece, and at least one.
  Unigram(std::vector<double> scores, Token unknown);

  void cut(const PieceTable& pieces, std::string_view word, std::vector<Token>& tokens) const;

 private:
  std::vector<double> scores_;
  Token unknown_;
  double unknown_score_;
};

}  // namespace longreach::models
