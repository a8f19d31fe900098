#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "models/text/vocabulary.h"

namespace longreach::models {

struct Merge {
  Token left, right, result;
  std::uint32_t rank;  // The lowest goes first, and of equals the leftmost.
};

// Byte-pair encoding, from bytes or, in SentencePiece's alphabet, from characters. It makes only tokens of
// TokenKind::kText, and leaves out a byte that has no token, as transformers does. It borrows the vocabulary
// and is immutable, so threads may share it.
class Bpe {
 public:
  struct Piece {
    Token token;
    std::uint32_t offset;
  };

  // Buffers that one thread reuses from word to word.
  class Workspace {
    friend Bpe;
    struct Link {
      Token token;
      std::uint32_t previous, next;
    };
    std::vector<Link> links_;           // The word's tokens, each at the offset of its first byte.
    std::vector<std::uint64_t> queue_;  // A heap of pairs that may merge: the rank, then the offset.
    std::vector<Piece> pieces_;
  };

  // With `whole_words`, a word that is in the vocabulary is taken without merging.
  Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, bool whole_words);

  // The size of a start of `word` that can be encoded by itself, since no merge reaches across its end.
  // SentencePiece cuts no words, so without this a whole book would be one.
  std::size_t independent_prefix(std::string_view word) const;

  // Passes on the word's pieces in order, some at a time, with the byte of the word that their offsets count
  // from. A long word is merged a window at a time, so the workspace does not grow with it.
  using Sink = std::function<void(std::span<const Piece>, std::size_t)>;
  void encode(std::string_view word, Workspace& workspace, const Sink& sink) const;

 private:
  static constexpr Token kNoToken = -1;
  static constexpr std::uint32_t kNone = UINT32_MAX;

  // A token that starts a part of a long word.
  struct Cut {
    std::size_t byte;
    Token token;
  };

  std::vector<Cut> find_cuts(std::string_view word, Workspace& workspace) const;
  std::span<const Piece> merge_all(std::string_view bytes, Workspace& workspace) const;
  Token text_piece(std::string_view bytes) const;
  std::size_t slot_of(Token left, Token right) const;
  void link_bytes(std::string_view word, Workspace& workspace) const;
  void link_characters(std::string_view word, Workspace& workspace) const;
  void merge_links(Workspace& workspace) const;

  const Vocabulary& vocabulary_;
  std::vector<Merge> merges_;
  std::vector<std::uint32_t> slots_;  // Indices into merges_, found by their pair with linear probing.
  std::array<Token, 256> byte_tokens_{};
  std::bitset<1 << 16> seams_;  // The pairs of bytes that meet in some merge.
  bool whole_words_;
};

}  // namespace longreach::models
