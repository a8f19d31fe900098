#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <fmt/core.h>

#include "models/error.h"

// What the parts of a tokenizer throw while it loads. in_file puts the file's name before the message.
namespace longreach::models::tokenizer_errors {

inline ModelError damaged(std::string_view cause) {
  return ModelError{fmt::format("is damaged: {}.\nDelete the file and download the model again.", cause)};
}

inline ModelError unsupported(std::string_view feature) {
  return ModelError{
      fmt::format("uses {}, which is not supported.\nChoose a model with a BPE tokenizer like "
                  "that of SmolLM2, Llama, Mistral or Qwen2.",
                  feature)};
}

// Returns what `read` returns, and names the file in what it throws.
auto in_file(const std::filesystem::path& path, const auto& read) {
  try {
    return read();
  } catch (const ModelError& error) {
    throw ModelError(path.string() + " " + error.what());
  }
}

// Text from the file, made short and fit for one line.
inline std::string excerpt(std::string_view text) { return fmt::format("{:?}", text.substr(0, 60)); }

}  // namespace longreach::models::tokenizer_errors
