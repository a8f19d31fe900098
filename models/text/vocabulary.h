#pragma once

#include <array>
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

// The kind of a token that is found whole in the text.
TokenKind kind_of_added(std::string_view text, bool special);

// How a file spells its pieces.
enum class Alphabet : std::uint8_t {
  kByteLevel,      // Each byte is one printable character.
  kSentencePiece,  // As text, with U+2581 for a space. <0x41> is a byte of a character that has no piece.
};

// The bytes of a piece, or nothing if `spelling` has a character that the alphabet lacks.
std::optional<std::string> spelled_bytes(std::string_view spelling, Alphabet alphabet);

// The bytes and the kind of every token, in a few flat arrays. A piece is a token that BPE can make. Once
// it is filled, threads may share it.
class Vocabulary {
 public:
  explicit Vocabulary(Alphabet alphabet = Alphabet::kByteLevel) : alphabet_(alphabet) {}

  // All throw ModelError if the id is out of range, or does not fit the tokens so far. add_token comes last.
  void add_piece(std::int64_t id, std::string_view spelling);
  void add_unmergeable(std::int64_t id, std::string_view text);
  void add_token(std::int64_t id, std::string_view text, TokenKind kind);

  std::optional<Token> find_piece(std::string_view piece) const;
  // SentencePiece's token for one byte of a character that has no piece.
  std::optional<Token> find_fallback(unsigned char byte) const { return fallbacks_[byte]; }

  // Throws ModelError if some text could become only a control token, which unk_token nearly always is.
  void check_coverage(bool has_unknown_token) const;

  // An id that is not in use is text of no bytes.
  std::string_view bytes(Token token) const;
  TokenKind kind(Token token) const;

  std::int64_t size() const { return std::ssize(entries_); }
  Alphabet alphabet() const { return alphabet_; }

 private:
  struct Entry {
    std::uint32_t begin = 0;
    std::uint32_t size = 0;
    TokenKind kind = TokenKind::kText;
  };
  static constexpr Token kFree = -1;

  Entry entry(Token token) const { return token >= 0 && token < size() ? entries_[token] : Entry{}; }
  Token unused_id(std::int64_t id, std::string_view text) const;
  std::string shown(std::string_view text) const;
  void store(Token token, std::string_view text);
  std::size_t slot_of(std::string_view piece) const;
  void grow_index();

  Alphabet alphabet_;
  std::array<std::optional<Token>, 256> fallbacks_;
  std::string bytes_;
  std::vector<Entry> entries_;
  std::vector<Token> index_ = std::vector<Token>(1024, kFree);  // Of pieces, by linear probing.
  std::size_t pieces_ = 0;
};

}  // namespace longreach::models
