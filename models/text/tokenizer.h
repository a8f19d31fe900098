#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/segment.h"

namespace longreach::models {

struct TokenizerFile;

struct Encoding {
  std::vector<Token> tokens;
  // The byte at which each token starts in the joined segments, as they were given. Never falls.
  std::vector<std::int64_t> offsets;
};

// The path of a checkpoint's file, or nothing if it has none of that name.
using FindFile = std::function<std::optional<std::filesystem::path>(const std::string& name)>;

// A checkpoint's BPE tokenizer, byte-level or SentencePiece. It is immutable, so any number of threads may
// use one at once. Invalid UTF-8 in a text is read as U+FFFD.
//
// A control token is an added token marked special. A tag is one that is not marked but stands in brackets,
// such as <think>: it is encoded as a control token is, and decoded as text.
class Tokenizer {
 public:
  // Throws ModelError if the file is damaged, or asks for something that is not implemented.
  explicit Tokenizer(const std::filesystem::path& tokenizer_json);
  // Reads tokenizer.json, else tokenizer.model, else vocab.json and merges.txt, and throws likewise. Gives
  // nothing if there is none of them.
  static std::optional<Tokenizer> from_checkpoint(const FindFile& find_file);
  // For the readers of other formats. `path` is for messages.
  Tokenizer(const std::filesystem::path& path, TokenizerFile file);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Encodes what a user wrote: the result holds no control token or tag, not even the start token.
  std::vector<Token> encode(std::string_view text) const;

  // Control tokens are recognised only inside a markup segment. All the text between two of them is
  // encoded as one, wherever its segments meet. A prompt opens with markup, if only an empty segment.
  // Segments that open otherwise go on from an earlier text, so SentencePiece puts no space before them.
  Encoding encode(std::span<const Segment> segments) const;

  // The bytes that a token stands for, which live as long as the tokenizer. Embedding tables are padded,
  // so a model may give an id beyond the vocabulary: that stands for nothing.
  std::string_view bytes(Token token) const;

  bool is_control(Token token) const;

  // Whether decoding drops a space at the start of a text.
  bool strips_leading_space() const;

  // The markup that a tokenizer.json or a GGUF file puts before a text, such as the start token.
  // encode() never adds it. Nothing if the tokenizer came from other files, which do not say.
  const std::optional<std::string>& opening() const;

  // The token that stands for exactly these bytes.
  std::optional<Token> find(std::string_view exact_token_text) const;

  // One more than the highest id.
  std::int64_t size() const;

 private:
  struct Pipeline;
  std::unique_ptr<const Pipeline> pipeline_;
};

}  // namespace longreach::models
