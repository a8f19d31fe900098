#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

#include "models/error.h"

// What the parts of a tokenizer throw while it loads. Tokenizer puts the file's name before the message.
namespace longreach::models::tokenizer_errors {

inline ModelError damaged(std::string_view cause) {
  return ModelError{fmt::format("is damaged: {}.\nDelete the file and download the model again.", cause)};
}

inline ModelError unsupported(std::string_view feature) {
  return ModelError{
      fmt::format("uses {}, which is not supported.\nChoose a model with a byte-level BPE tokenizer like "
                  "that of SmolLM2, Llama 3 or Qwen2.",
                  feature)};
}

// Text from the file, made short and fit for one line.
inline std::string excerpt(std::string_view text) { return fmt::format("{:?}", text.substr(0, 60)); }

}  // namespace longreach::models::tokenizer_errors
