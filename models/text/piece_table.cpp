#include "models/text/piece_table.h"

#include <algorithm>
#include <bit>

#include "models/text/json_cursor.h"
#include "models/text/tokenizer_errors.h"

namespace longreach::models {
namespace {

// Unigram's: [[piece, score], ...]
void scan_scored_pieces(JsonCursor& cursor, ScannedTokenizer& scanned) {
  cursor.for_each_item(']', [&] {
    cursor.expect('[');
    scanned.pieces.add(cursor.string());
    cursor.expect(',');
    scanned.scores.push_back(cursor.number<double>());
    cursor.expect(']');
  });
}

// WordPiece's: {piece: id, ...}, in any order. An id that is left out gets an empty piece.
void scan_numbered_pieces(JsonCursor& cursor, PieceTable& pieces) {
  constexpr std::uint32_t kMostIds = 1 << 22;
  PieceTable listed;
  std::vector<std::optional<Token>> places;
  cursor.for_each_item('}', [&] {
    listed.add(cursor.string());
    cursor.expect(':');
    const auto id = cursor.number<std::uint32_t>();
    if (id >= kMostIds) throw tokenizer_errors::damaged(fmt::format("the id {} is out of range", id));
    if (id >= places.size()) places.resize(id + 1);
    if (places[id]) throw tokenizer_errors::damaged(fmt::format("two pieces have the id {}", id));
    places[id] = static_cast<Token>(listed.size() - 1);
  });
  for (const std::optional<Token>& place : places) pieces.add(place ? listed.piece(*place) : "");
}

}  // namespace

void PieceTable::add(std::string_view piece) {
  // The time to cut a word is its size times the longest piece's. SentencePiece trains none that is longer.
  constexpr std::size_t kMostBytes = 2048;
  if (piece.size() > kMostBytes)
    throw tokenizer_errors::damaged(fmt::format("a piece has {} bytes", piece.size()));
  bytes_ += piece;
  starts_.push_back(static_cast<std::uint32_t>(bytes_.size()));
  longest_ = std::max(longest_, piece.size());
}

void PieceTable::index(std::span<const std::string> hidden) {
  constexpr Token kAhead = 16;  // The slots are fetched this many pieces early, as most miss the cache.
  bytes_.shrink_to_fit();
  starts_.shrink_to_fit();
  slots_.assign(std::bit_ceil(2 * starts_.size()), kFree);
  std::vector<std::string_view> sorted(hidden.begin(), hidden.end());
  std::ranges::sort(sorted);
  for (Token id = 0; id < size(); ++id) {
    if (id + kAhead < size()) __builtin_prefetch(&slots_[first_slot(hash(piece(id + kAhead)))]);
    const std::uint64_t its_hash = hash(piece(id));
    digest_ = std::rotl(digest_, 5) * kMixer + its_hash;
    if (!std::ranges::binary_search(sorted, piece(id))) slots_[slot_of(piece(id), its_hash)] = id;
  }
}

std::size_t PieceTable::slot_of(std::string_view wanted, std::uint64_t its_hash) const {
  std::size_t slot = first_slot(its_hash);
  while (slots_[slot] != kFree && piece(slots_[slot]) != wanted) slot = (slot + 1) & (slots_.size() - 1);
  return slot;
}

std::optional<Token> PieceTable::find(std::string_view piece, std::uint64_t its_hash) const {
  const Token id = slots_[slot_of(piece, its_hash)];
  return id == kFree ? std::nullopt : std::optional(id);
}

ScannedTokenizer scan_tokenizer(const std::filesystem::path& tokenizer_json) {
  ScannedTokenizer scanned;
  scanned.settings = scan_tokenizer_json(tokenizer_json, [&](std::string_view key, JsonCursor& cursor) {
    if (key != "vocab") return false;
    cursor.take() == '[' ? scan_scored_pieces(cursor, scanned) : scan_numbered_pieces(cursor, scanned.pieces);
    return true;
  });
  scanned.scores.shrink_to_fit();
  return scanned;
}

}  // namespace longreach::models
