#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "models/text/subwords.h"

namespace longreach::models {

// A text, or a pair of texts, as an encoder takes it.
struct EncoderInput {
  std::vector<Token> tokens;  // With the special tokens.
  // The tokens from here on have the token type 1, which BERT gives to the second text of a pair.
  std::optional<std::int64_t> second_segment;
  bool cut = false;  // Whether a text has lost its end.
};

// An encoder's WordPiece or Unigram tokenizer. It is immutable, so any number of threads may use one at once.
// Invalid UTF-8 in a text is read as U+FFFD, and no text becomes a special token other than the unknown one.
class EncoderTokenizer {
 public:
  // Throws ModelError if the file is damaged, or asks for something that is not implemented.
  explicit EncoderTokenizer(const std::filesystem::path& tokenizer_json);

  // Both cut the texts to give at most `length` tokens, which must exceed special_tokens(). Of a pair, the
  // longer text is cut first.
  EncoderInput encode(std::string_view text, std::int64_t length) const;
  EncoderInput encode(std::string_view first, std::string_view second, std::int64_t length) const;

  // Every id is below it.
  std::int64_t size() const { return size_; }
  // The most that an input has.
  std::int64_t special_tokens() const;
  bool has_second_segment() const;
  // Of all that decides the ids.
  std::uint64_t digest() const { return digest_; }

 private:
  // One step of the post-processor's template: a special token, or else the text of a number.
  struct Slot {
    std::optional<Token> token;
    int text = 0;
    bool second_segment = false;
  };
  using Template = std::vector<Slot>;
  enum class Words : std::uint8_t { kBert, kMetaspace, kWhitespaceAndMetaspace };

  void read_model(const nlohmann::json& file, std::vector<double> scores);
  void read_normalizer(const nlohmann::json& normalizer);
  void read_pre_tokenizer(const nlohmann::json& pre_tokenizer);
  void read_post_processor(const nlohmann::json& processor);
  Template read_template(const nlohmann::json& processor, const char* key, int texts);
  Token special_token(const nlohmann::json& id);

  std::vector<Token> first_tokens(std::string_view text, std::int64_t count) const;
  static EncoderInput fill(const Template& slots, std::span<const std::vector<Token>> texts);

  std::vector<std::function<std::string(std::string_view)>> normalizers_;
  Words words_ = Words::kBert;
  PieceTable pieces_;
  std::variant<WordPiece, Unigram> model_;
  Template single_, pair_;
  std::int64_t size_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace longreach::models
