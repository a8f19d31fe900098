#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/observer.h"
#include "models/text/segment.h"

namespace longreach {

using models::Token;

// A checkpoint's config, tokenizer and chat template. Its weights are neither fetched nor read until an
// Engine loads them. Failures are models::ModelError, a std::runtime_error.
class Model {
 public:
  // `name` is a folder, or a Hugging Face name such as "HuggingFaceTB/SmolLM2-360M-Instruct".
  explicit Model(const std::string& name, const Observer& observer = {});
  ~Model();

  // The tokens of UTF-8 text, as text: nothing is added, and nothing becomes a control token.
  std::vector<Token> tokenize(std::string_view text) const;

  // Whether it has a vision tower, and so takes images.
  bool sees() const;

  struct Impl;
  Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach
