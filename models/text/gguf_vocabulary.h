#pragma once

#include <map>
#include <string>
#include <vector>

#include "models/checkpoint/gguf.h"
#include "models/text/tokenizer.h"

namespace longreach::models {

// What the tokenizer.* keys of a GGUF file say.
struct GgufVocabulary {
  Tokenizer tokenizer;
  std::string chat_template;                        // Empty if there is none.
  std::map<std::string, std::string> named_tokens;  // Such as bos_token, for the template.
  std::vector<Token> stop_tokens;
};

// Throws ModelError if the vocabulary is damaged, or of a kind that is not implemented.
GgufVocabulary read_gguf_vocabulary(const GgufFile& file);

}  // namespace longreach::models
