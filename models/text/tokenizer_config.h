#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "models/text/added_tokens.h"
#include "models/text/tokenizer.h"

namespace longreach::models {

// What a checkpoint without a tokenizer.json says of its tokenizer in tokenizer_config.json,
// added_tokens.json and special_tokens_map.json.
struct TokenizerConfig {
  std::string tokenizer_class;  // Without "Fast". Empty if none is named.
  std::optional<bool> add_prefix_space;
  bool legacy = true;  // Whether SentencePiece's leading space also follows each added token.
  std::map<Token, AddedToken> added_tokens;
  // The tokens that bos_token and the like name, less those in added_tokens. They have no ids yet.
  std::map<std::string, AddedToken, std::less<>> named_tokens;
};

// Any of the files may be missing. Throws ModelError if one is damaged.
TokenizerConfig read_tokenizer_config(const FindFile& find_file);

}  // namespace longreach::models
