#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/segment.h"

namespace longreach::models {

// The pieces of a WordPiece or Unigram vocabulary, in a few flat arrays. Once it is indexed, threads may
// share it.
class PieceTable {
 public:
  // FNV-1a, which a longer piece can continue from a shorter one.
  static constexpr std::uint64_t kEmptyHash = 0xCBF29CE484222325;
  static constexpr std::uint64_t hash(std::string_view bytes, std::uint64_t before = kEmptyHash) {
    for (const char byte : bytes) before = (before ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
    return before;
  }

  // It gets the next id.
  void add(std::string_view piece);
  // Lets find() see all pieces but the `hidden` ones. Of equal pieces it sees the last.
  void index(std::span<const std::string> hidden);

  std::optional<Token> find(std::string_view piece) const { return find(piece, hash(piece)); }
  std::optional<Token> find(std::string_view piece, std::uint64_t its_hash) const;

  std::string_view piece(Token id) const {
    return {bytes_.data() + starts_[id], starts_[id + 1] - starts_[id]};
  }
  std::int64_t size() const { return std::ssize(starts_) - 1; }
  std::size_t longest() const { return longest_; }  // In bytes.
  // Of all the pieces and their order, once they are indexed.
  std::uint64_t digest() const { return digest_; }

 private:
  static constexpr Token kFree = -1;
  static constexpr std::uint64_t kMixer = 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio.

  std::size_t first_slot(std::uint64_t its_hash) const {
    return its_hash * kMixer >> 32 & (slots_.size() - 1);
  }
  std::size_t slot_of(std::string_view wanted, std::uint64_t its_hash) const;

  std::string bytes_;
  std::vector<std::uint32_t> starts_ = {0};
  std::vector<Token> slots_;  // By linear probing.
  std::size_t longest_ = 0;
  std::uint64_t digest_ = 0;
};

// A tokenizer.json, taken apart.
struct ScannedTokenizer {
  PieceTable pieces;           // Of model.vocab, and not yet indexed.
  std::vector<double> scores;  // Unigram's.
  std::string settings;        // The JSON of all the rest, with a null for model.vocab.
};

// Reads the file in one pass through a small buffer. XLM-R's has 250,000 pieces in up to 17 MB, which a JSON
// library would take most of a start to parse. Throws ModelError.
ScannedTokenizer scan_tokenizer(const std::filesystem::path& tokenizer_json);

}  // namespace longreach::models
