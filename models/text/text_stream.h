#pragma once

#include <string>

#include "models/text/tokenizer.h"

namespace longreach::models {

// Turns tokens into text as they are generated. Every string that it returns is valid UTF-8, with U+FFFD
// for invalid bytes. It borrows the tokenizer, and serves one thread.
class TextStream {
 public:
  explicit TextStream(const Tokenizer& tokenizer) : tokenizer_(&tokenizer) {}

  // The text that this token completes. A split character is held back, and a control token gives nothing.
  std::string push(Token token);

  // U+FFFD if a character was left unfinished, else nothing. The stream is then as new.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  std::string held_;
};

}  // namespace longreach::models
