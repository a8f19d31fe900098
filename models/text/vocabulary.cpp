#include "models/text/vocabulary.h"

#include <array>
#include <charconv>
#include <limits>
#include <utility>

#include "models/text/tokenizer_errors.h"
#include "models/utf8.h"

namespace longreach::models {
namespace {

using tokenizer_errors::damaged;
using tokenizer_errors::excerpt;
using tokenizer_errors::unsupported;

// Far beyond any model's vocabulary. It keeps one damaged id from claiming gigabytes.
constexpr std::int64_t kIdLimit = 1 << 21;

// The printable characters of Latin-1 stand for themselves. The other 68 bytes follow in order from U+0100.
constexpr auto kByteOfCharacter = [] {
  std::array<std::int16_t, 256 + 68> table{};
  table.fill(-1);
  std::size_t next = 256;
  for (std::int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    table[printable ? byte : next++] = byte;
  }
  return table;
}();

Token checked_id(std::int64_t id, std::string_view text) {
  if (id < 0 || id >= kIdLimit) throw damaged(fmt::format("the token {} has the id {}", excerpt(text), id));
  return static_cast<Token>(id);
}

std::string with_spaces(std::string_view spelling) {
  std::string text;
  while (!spelling.empty()) {
    const bool mark = spelling.starts_with(utf8::kSpaceMark);
    text += mark ? ' ' : spelling[0];
    spelling.remove_prefix(mark ? utf8::kSpaceMark.size() : 1);
  }
  return text;
}

std::optional<unsigned char> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  const char* end = &spelling.back();
  return std::from_chars(&spelling[3], end, byte, 16).ptr == end ? std::optional(byte) : std::nullopt;
}

}  // namespace

// Qwen leaves <tool_call> and <think> unmarked so that decoding shows them, yet they shape a turn as much as
// special tokens do. Their brackets tell them from added words and runs of spaces.
TokenKind kind_of_added(std::string_view text, bool special) {
  if (special) return TokenKind::kControl;
  const bool is_tag = text.size() > 2 && ((text.front() == '<' && text.back() == '>') ||
                                          (text.front() == '[' && text.back() == ']'));
  return is_tag ? TokenKind::kTag : TokenKind::kText;
}

std::optional<std::string> spelled_bytes(std::string_view spelling, Alphabet alphabet) {
  if (alphabet == Alphabet::kSentencePiece) {
    return spelling.find(' ') == std::string_view::npos ? std::optional(with_spaces(spelling)) : std::nullopt;
  }
  std::string bytes;
  while (!spelling.empty()) {
    const utf8::Character character = utf8::first(spelling);
    if (character.code >= kByteOfCharacter.size() || kByteOfCharacter[character.code] < 0)
      return std::nullopt;
    bytes += static_cast<char>(kByteOfCharacter[character.code]);
    spelling.remove_prefix(character.size);
  }
  return bytes;
}

void Vocabulary::add_piece(std::int64_t id, std::string_view spelling) {
  const Token token = unused_id(id, spelling);
  if (const auto byte = fallback_byte(spelling); byte && alphabet_ == Alphabet::kSentencePiece) {
    fallbacks_[*byte] = token;
    return store(token, std::string(1, static_cast<char>(*byte)));
  }
  const std::optional<std::string> piece = spelled_bytes(spelling, alphabet_);
  // Some files list their added tokens here too, as plain text. No word can become one of those.
  if (!piece) return store(token, shown(spelling));

  if (2 * ++pieces_ > index_.size()) grow_index();
  Token& slot = index_[slot_of(*piece)];
  if (slot != kFree) throw damaged(fmt::format("the token {} is listed twice", excerpt(spelling)));
  store(token, *piece);
  slot = token;
}

void Vocabulary::add_unmergeable(std::int64_t id, std::string_view text) {
  store(unused_id(id, text), shown(text));
}

void Vocabulary::add_token(std::int64_t id, std::string_view text, TokenKind kind) {
  const Token token = checked_id(id, text);
  if (text.empty()) throw damaged(fmt::format("the added token {} is empty", id));

  // transformers renumbers a token whose id is not this one, and the model may have learnt either.
  const std::optional<std::string> piece = spelled_bytes(text, alphabet_);
  const std::optional<Token> listed = piece ? find_piece(*piece) : std::nullopt;
  const std::int64_t expected = listed.value_or(bytes(token) == shown(text) ? token : size());
  if (id != expected) {
    throw damaged(
        fmt::format("the added token {} should have the id {}, not {}", excerpt(text), expected, id));
  }
  if (id == size()) store(token, shown(text));
  entries_[token].kind = kind;
}

std::optional<Token> Vocabulary::find_piece(std::string_view piece) const {
  const Token token = index_[slot_of(piece)];
  return token == kFree ? std::nullopt : std::optional(token);
}

void Vocabulary::check_coverage(bool has_unknown_token) const {
  const bool byte_level = alphabet_ == Alphabet::kByteLevel;
  if (!byte_level && !find_piece(" ")) throw unsupported("a vocabulary without U+2581 for a space");
  for (int byte = 0; byte <= 0xF4; ++byte) {
    if (byte == 0xC0 || byte == 0xC1) continue;  // Like those above 0xF4, these never occur in UTF-8.
    std::optional<Token> token = fallbacks_[byte];
    if (!token && (byte_level || byte < 0x80)) token = find_piece(std::string(1, static_cast<char>(byte)));
    if (token ? kind(*token) != TokenKind::kText : has_unknown_token) {
      throw unsupported(
          fmt::format("{} for the byte {:#04x}", token ? "a control token" : "unk_token", byte));
    }
  }
}

std::string_view Vocabulary::bytes(Token token) const {
  const Entry found = entry(token);
  return std::string_view(bytes_).substr(found.begin, found.size);
}

TokenKind Vocabulary::kind(Token token) const { return entry(token).kind; }

Token Vocabulary::unused_id(std::int64_t id, std::string_view text) const {
  const Token token = checked_id(id, text);
  if (!bytes(token).empty()) throw damaged(fmt::format("two tokens have the id {}", id));
  return token;
}

// What decoding gives for a token that is written as plain text.
std::string Vocabulary::shown(std::string_view text) const {
  return alphabet_ == Alphabet::kSentencePiece ? with_spaces(text) : std::string(text);
}

void Vocabulary::store(Token token, std::string_view text) {
  if (bytes_.size() + text.size() > std::numeric_limits<std::uint32_t>::max()) {
    throw damaged("its tokens come to more than 4 GiB");
  }
  if (token >= size()) entries_.resize(token + 1);
  entries_[token] = {static_cast<std::uint32_t>(bytes_.size()), static_cast<std::uint32_t>(text.size())};
  bytes_ += text;
}

// The slot that holds a piece, or the free one where it belongs.
std::size_t Vocabulary::slot_of(std::string_view piece) const {
  const std::size_t mask = index_.size() - 1;
  std::size_t slot = std::hash<std::string_view>()(piece) & mask;
  while (index_[slot] != kFree && bytes(index_[slot]) != piece) slot = (slot + 1) & mask;
  return slot;
}

void Vocabulary::grow_index() {
  for (const Token token : std::exchange(index_, std::vector<Token>(2 * index_.size(), kFree))) {
    if (token != kFree) index_[slot_of(bytes(token))] = token;
  }
}

}  // namespace longreach::models
