#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/vocabulary.h"

namespace longreach::models {

// A token that is found in the text as it stands, before words are cut.
struct AddedToken {
  std::string text;
  Token id = 0;
  TokenKind kind = TokenKind::kText;
  bool normalized = false;    // It is looked for after normalisation, not before.
  bool strips_left = false;   // It swallows the white space before it.
  bool strips_right = false;  // It swallows the white space after it.
};

// Gemma's added tokens include HTML's tags, which it learnt as text. In a vocabulary like that, this makes
// them text again. In any other, <s> and <code> stay tags.
void count_html_as_text(std::vector<AddedToken>& tokens);

// Finds added tokens in a text. Immutable, so threads may share it.
class AddedTokenFinder {
 public:
  // Whether the bytes from `first` to `last`, both included, are all markup.
  using IsMarkup = std::function<bool(std::size_t first, std::size_t last)>;

  struct Match {
    Token token;
    std::size_t begin, end;  // With the white space that it swallows.
  };

  explicit AddedTokenFinder(std::vector<AddedToken> tokens);

  // The longest of the leftmost tokens at or after `from`. Outside markup, only TokenKind::kText counts.
  std::optional<Match> next(std::string_view text, std::size_t from, const IsMarkup& is_markup) const;

  std::optional<Token> find(std::string_view text) const;

 private:
  const AddedToken* longest_at(std::string_view text, std::size_t at, const IsMarkup& is_markup) const;

  std::vector<AddedToken> tokens_;  // Sorted by text.
  std::bitset<256> first_bytes_;
};

}  // namespace longreach::models
