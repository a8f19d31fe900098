#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/segment.h"

namespace longreach::models {

enum class TokenKind : std::uint8_t {
  kText,     // Any text may become it.
  kTag,      // Only markup may become it, but it is shown when generated: <think>, <tool_call>.
  kControl,  // Only markup may become it, and it is never shown.
};

// tokenizer.json spells each byte as one printable character. Returns the bytes, or nothing if `spelling`
// has a character that stands for no byte.
std::optional<std::string> spelled_bytes(std::string_view spelling);

// The bytes and the kind of every token, in a few flat arrays. A piece is a token that BPE can make. Once
// it is filled, threads may share it.
class Vocabulary {
 public:
  // Both throw ModelError if the id is out of range, or does not fit the tokens so far. Pieces come first.
  void add_piece(std::int64_t id, std::string_view spelling);
  void add_token(std::int64_t id, std::string_view text, TokenKind kind);

  std::optional<Token> find_piece(std::string_view piece) const;

  // An id that is not in use is text of no bytes.
  std::string_view bytes(Token token) const;
  TokenKind kind(Token token) const;

  std::int64_t size() const { return std::ssize(entries_); }

 private:
  struct Entry {
    std::uint32_t begin = 0;
    std::uint32_t size = 0;
    TokenKind kind = TokenKind::kText;
  };
  static constexpr Token kFree = -1;

  Entry entry(Token token) const { return token >= 0 && token < size() ? entries_[token] : Entry{}; }
  void store(Token token, std::string_view text);
  std::size_t slot_of(std::string_view piece) const;
  void grow_index();

  std::string bytes_;
  std::vector<Entry> entries_;
  std::vector<Token> index_ = std::vector<Token>(1024, kFree);  // Of pieces, by linear probing.
  std::size_t pieces_ = 0;
};

}  // namespace longreach::models
