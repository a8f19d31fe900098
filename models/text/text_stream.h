#pragma once

#include <cstdint>
#include <string>

#include "models/text/tokenizer.h"

namespace longreach::models {

// Turns tokens into text as they are generated. Every string that it returns is valid UTF-8, with U+FFFD
// for invalid bytes. It borrows the tokenizer, and serves one thread.
class TextStream {
 public:
  // SentencePiece puts a space before a text, which decoding takes off again. Tokens that go on from a text
  // keep theirs.
  enum class Start : std::uint8_t { kNewText, kContinuation };

  explicit TextStream(const Tokenizer& tokenizer, Start start = Start::kNewText)
      : tokenizer_(&tokenizer), strips_space_(start == Start::kNewText && tokenizer.strips_leading_space()) {}

  // The text that this token completes. A split character is held back, and a control token gives nothing.
  std::string push(Token token);

  // U+FFFD if a character was left unfinished, else nothing. The stream is then as new.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool strips_space_;
  bool started_ = false;
  std::string held_;
};

}  // namespace longreach::models
