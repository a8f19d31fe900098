#include "models/text/piece_table.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "models/input_file.h"
#include "models/json_file.h"
#include "models/text/tokenizer_errors.h"

namespace longreach::models {
namespace {

// Reads the JSON of a file a character at a time.
class JsonCursor {
 public:
  static constexpr int kEnd = -1;

  explicit JsonCursor(const InputFile& file) : file_(file) {}

  // The next character that is not white space.
  int peek() {
    do {
      const auto* found = std::ranges::find_if(rest_, [](unsigned char byte) { return byte > ' '; });
      rest_.remove_prefix(found - rest_.begin());
      if (!rest_.empty()) return static_cast<unsigned char>(rest_.front());
    } while (refill());
    return kEnd;
  }

  bool accept(char wanted) {
    if (peek() != wanted) return false;
    rest_.remove_prefix(1);
    return true;
  }

  void expect(char wanted) {
    if (!accept(wanted)) fail();
  }

  char take() {
    if (rest_.empty() && !refill()) fail();
    const char byte = rest_.front();
    rest_.remove_prefix(1);
    return byte;
  }

  // A string as the file spells it, without its quotes. It lasts until the next call.
  std::string_view spelling() {
    expect('"');
    const auto* stop = std::ranges::find_if(rest_, [](char byte) { return byte == '"' || byte == '\\'; });
    if (stop != rest_.end() && *stop == '"') {
      const std::string_view plain(rest_.begin(), stop);
      rest_.remove_prefix(plain.size() + 1);
      return plain;
    }
    spelled_.clear();
    for (char byte = take(); byte != '"'; byte = take()) {
      spelled_ += byte;
      if (byte == '\\') spelled_ += take();
    }
    return spelled_;
  }

  // The same, with its escapes replaced.
  std::string_view string() {
    const std::string_view spelled = spelling();
    if (spelled.find('\\') == std::string_view::npos) return spelled;
    const auto value = nlohmann::json::parse(fmt::format("\"{}\"", spelled), nullptr, false);
    if (!value.is_string()) fail();
    return spelled_ = value.get<std::string>();
  }

  template <class Number>
  Number number() {
    constexpr std::size_t kMostDigits = 64;
    peek();
    if (rest_.size() < kMostDigits) refill();
    Number value{};
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc() || !std::isfinite(value)) fail();
    rest_.remove_prefix(end - rest_.begin());
    return value;
  }

  // Calls read() for each item of a list or an object that has just been opened.
  void for_each_item(char closing, const auto& read) {
    if (accept(closing)) return;
    do {
      read();
    } while (accept(','));
    expect(closing);
  }

 private:
  [[noreturn]] void fail() const {
    throw tokenizer_errors::damaged(
        fmt::format("it stops being a tokenizer's JSON at byte {}", offset_ - std::ssize(rest_)));
  }

  // Keeps what has not been taken. Returns whether the file had more.
  bool refill() {
    constexpr std::int64_t kBufferBytes = 64 << 10;
    if (offset_ == file_.size()) return false;
    offset_ -= std::ssize(rest_);
    buffer_.resize(std::min(kBufferBytes, file_.size() - offset_));
    file_.read(offset_, std::as_writable_bytes(std::span(buffer_)));
    offset_ += std::ssize(buffer_);
    rest_ = buffer_;
    return true;
  }

  const InputFile& file_;
  std::int64_t offset_ = 0;  // Of the buffer's end.
  std::string buffer_, spelled_;
  std::string_view rest_;
};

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

ScannedTokenizer scan_json(JsonCursor cursor) {
  ScannedTokenizer scanned;
  std::string& settings = scanned.settings;
  std::int64_t depth = 0;
  bool in_model = false;
  for (int next = cursor.peek(); next != JsonCursor::kEnd; next = cursor.peek()) {
    if (next == '"') {
      settings.append(1, '"').append(cursor.spelling()).append(1, '"');
      continue;
    }
    if (next == '{' || next == '[') {
      if (depth == 1) in_model = settings.ends_with(R"("model":)");
      if (depth == 2 && in_model && settings.ends_with(R"("vocab":)")) {
        cursor.take() == '[' ? scan_scored_pieces(cursor, scanned)
                             : scan_numbered_pieces(cursor, scanned.pieces);
        settings += "null";
        continue;
      }
      ++depth;
    }
    if (next == '}' || next == ']') --depth;
    settings += cursor.take();
  }
  scanned.scores.shrink_to_fit();
  return scanned;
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
  const InputFile file(tokenizer_json);
  file.refuse_lfs_pointer();
  if (file.size() > kMaxJsonBytes)
    throw_damaged(file.path(), fmt::format("is larger than {} MiB", kMaxJsonBytes >> 20));
  return tokenizer_errors::in_file(file.path(), [&] { return scan_json(JsonCursor(file)); });
}

}  // namespace longreach::models
