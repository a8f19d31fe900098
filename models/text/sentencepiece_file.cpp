// Reads tokenizer.model, a protocol buffer whose field numbers are those of sentencepiece_model.proto. The
// SentencePiece library is no help here: recent versions refuse InternLM2's file for its NUL piece, and none
// can be kept from making a control token of a user's "[UNUSED_TOKEN_145]".

#include <algorithm>
#include <bit>
#include <cmath>

#include "models/input_file.h"
#include "models/text/bpe_tables.h"
#include "models/text/tokenizer_errors.h"
#include "models/text/tokenizer_file.h"

namespace longreach::models {
namespace {

using tokenizer_errors::damaged;
using tokenizer_errors::excerpt;
using tokenizer_errors::unsupported;

ModelError malformed() { return damaged("it is cut off, or is not a SentencePiece model"); }

// The fields of one message of a protocol buffer, as views of its bytes.
class Fields {
 public:
  struct Field {
    std::uint64_t number = 0;
    std::uint64_t value = 0;  // Of an integer, or the bits of a float.
    std::string_view bytes;   // Of a string or a message.
  };

  explicit Fields(std::string_view message) : rest_(message) {}

  std::optional<Field> next() {
    enum WireType : std::uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };
    if (rest_.empty()) return std::nullopt;
    const std::uint64_t key = varint();
    const std::uint64_t number = key >> 3;
    switch (key & 7) {
      case kVarint:
        return Field{number, varint()};
      case kFixed64:
        return Field{number, fixed(8)};
      case kBytes:
        return Field{number, 0, take(varint())};
      case kFixed32:
        return Field{number, fixed(4)};
      default:
        throw malformed();
    }
  }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw malformed();
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  std::uint64_t byte() { return static_cast<unsigned char>(take(1)[0]); }

  std::uint64_t fixed(int size) {
    std::uint64_t value = 0;
    for (int i = 0; i < size; ++i) value |= byte() << 8 * i;
    return value;
  }

  std::uint64_t varint() {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const std::uint64_t part = byte();
      value |= (part & 0x7F) << shift;
      if (part < 0x80) return value;
    }
    throw malformed();
  }

  std::string_view rest_;
};

// The last field of a number, which is the one that counts.
Fields::Field field_or(std::string_view message, std::uint64_t number, std::uint64_t default_value = 0) {
  Fields::Field last{.value = default_value};
  for (Fields fields(message); const auto field = fields.next();) {
    if (field->number == number) last = *field;
  }
  return last;
}

struct Piece {
  enum class Type : std::uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  std::string_view text;
  float score;
  Type type;
};

Piece read_piece(std::string_view message) {
  const std::string_view text = field_or(message, 1).bytes;
  const auto score = std::bit_cast<float>(static_cast<std::uint32_t>(field_or(message, 2).value));
  const std::uint64_t type = field_or(message, 3, 1).value;
  if (text.empty() || text.size() > kMaxPieceBytes || std::isnan(score) || type < 1 || type > 6)
    throw malformed();
  return {text, score, static_cast<Piece::Type>(type)};
}

struct Model {
  std::vector<Piece> pieces;
  std::string_view trainer, normalizer, denormalizer;
};

Model read_model(std::string_view bytes) {
  Model model;
  for (Fields fields(bytes); const auto field = fields.next();) {
    if (field->number == 1) model.pieces.push_back(read_piece(field->bytes));
    if (field->number == 2) model.trainer = field->bytes;
    if (field->number == 3) model.normalizer = field->bytes;
    if (field->number == 5) model.denormalizer = field->bytes;
  }
  if (model.pieces.empty() || model.trainer.empty() || model.normalizer.empty()) throw malformed();
  return model;
}

void check_settings(const Model& model, const TokenizerConfig& config) {
  constexpr std::uint64_t kUnigram = 1, kBpe = 2;
  if (const std::uint64_t type = field_or(model.trainer, 3, kUnigram).value; type != kBpe) {
    throw unsupported(type == kUnigram ? "the Unigram model" : "a model of whole words or of characters");
  }
  if (field_or(model.trainer, 35).value == 0) throw unsupported("BPE without byte_fallback");
  if (field_or(model.trainer, 24).value != 0) throw unsupported("treat_whitespace_as_suffix");
  for (const std::string_view rules : {model.normalizer, model.denormalizer}) {
    if (!field_or(rules, 2).bytes.empty()) {
      throw unsupported(fmt::format("the normalization rule {}", excerpt(field_or(rules, 1).bytes)));
    }
  }
  if (field_or(model.normalizer, 4, 1).value != 0) throw unsupported("remove_extra_whitespaces");
  if (field_or(model.normalizer, 5, 1).value == 0) throw unsupported("spaces without escape_whitespaces");
  // Another class may have code of its own that changes the text or the ids.
  const std::string& name = config.tokenizer_class;
  if (!name.empty() && name != "LlamaTokenizer" && name != "InternLM2Tokenizer") {
    throw unsupported(fmt::format("the tokenizer_class {}", excerpt(name)));
  }
}

// The configuration may give a reserved piece another name: InternLM2's <|im_end|> is [UNUSED_TOKEN_145].
void add_reserved(Token id, const Piece& piece, const TokenizerConfig& config, TokenizerFile& file) {
  const bool user_defined = piece.type == Piece::Type::kUserDefined;
  AddedToken token{std::string(piece.text), id, kind_of_added(piece.text, !user_defined)};
  if (const auto added = config.added_tokens.find(id); added != config.added_tokens.end()) {
    file.vocabulary.add_unmergeable(id, added->second.text);
    token.kind = added->second.kind;
  } else {
    const auto named = config.named_tokens.find(piece.text);
    if (named != config.named_tokens.end()) token = named->second;
    token.id = id;
    file.vocabulary.add_unmergeable(id, token.text);
    file.vocabulary.add_token(id, token.text, token.kind);
    if (token.kind == TokenKind::kControl) file.added_tokens.push_back(token);
  }
  if (const auto bytes = spelled_bytes(piece.text, Alphabet::kSentencePiece); bytes && user_defined) {
    file.whole_pieces.push_back({*bytes, id, token.kind});
  }
}

TokenizerFile convert(const Model& model, const TokenizerConfig& config) {
  check_settings(model, config);
  const bool leading_space = config.add_prefix_space.value_or(field_or(model.normalizer, 3, 1).value != 0);
  TokenizerFile file{
      .normalization = {.marks_to_spaces = true, .leading_space = leading_space && config.legacy},
      .vocabulary = Vocabulary(Alphabet::kSentencePiece),
      .strips_leading_space = leading_space};
  if (leading_space && !config.legacy) file.metaspace = Metaspace::kFirst;

  for (Token id = 0; id < std::ssize(model.pieces); ++id) {
    const Piece& piece = model.pieces[id];
    if (piece.type == Piece::Type::kUnused) throw unsupported("pieces of the type UNUSED");
    if (piece.type == Piece::Type::kNormal || piece.type == Piece::Type::kByte) {
      file.vocabulary.add_piece(id, piece.text);
    } else {
      add_reserved(id, piece, config, file);
    }
  }
  std::vector<double> scores(model.pieces.size());
  std::ranges::transform(model.pieces, scores.begin(), &Piece::score);
  file.merges = merges_by_score(scores, file.vocabulary);
  add_configured_tokens(config, file);
  // transformers cuts the text at added tokens before SentencePiece sees it.
  for (AddedToken& token : file.added_tokens) token.normalized = false;
  file.vocabulary.check_coverage(/*has_unknown_token=*/true);
  return file;
}

}  // namespace

TokenizerFile read_sentencepiece_file(const std::filesystem::path& path, const TokenizerConfig& config) {
  const std::string bytes = read_small_file(path);
  return tokenizer_errors::in_file(path, [&] { return convert(read_model(bytes), config); });
}

}  // namespace longreach::models
