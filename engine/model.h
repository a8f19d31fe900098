#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/observer.h"
#include "engine/options.h"
#include "models/text/segment.h"

namespace longreach {

using models::Token;

// A checkpoint's config, tokenizer and chat template. Its weights are not read until an Engine loads them,
// nor fetched, unless they share a GGUF file with the rest. Failures are models::ModelError, a
// std::runtime_error.
class Model {
 public:
  // `name` is a folder, a GGUF file, or a Hugging Face name such as "HuggingFaceTB/SmolLM2-360M-Instruct".
  // That may go on with ":TAG" to choose a GGUF file, and then with "@REVISION".
  explicit Model(const std::string& name, const Observer& observer = {});
  ~Model();

  // The tokens of UTF-8 text, as text: nothing is added, and nothing becomes a control token.
  std::vector<Token> tokenize(std::string_view text) const;

  // Whether it has a vision tower, and so takes images.
  bool sees() const;
  // If it does not, the end of a sentence that starts "This model ".
  std::string why_text_alone() const;

  // Whether its chat template shows it the tools that it is offered.
  bool takes_tools() const;

  struct Impl;
  Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// A model's tokenizer alone, which loads even if its architecture is not supported. It is named, and it
// fails, as a Model does.
class ModelTokenizer {
 public:
  explicit ModelTokenizer(const std::string& name, const Observer& observer = {});
  ~ModelTokenizer();

  // As Model::tokenize().
  std::vector<Token> tokenize(std::string_view text) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Sets options.encoders, unless it is set, to the embedder and the reranker that the options name.
// Corpus::plan_questions(), a Conversation and a Service call it. A default that cannot be had is left out,
// with a warning. Throws models::ModelError for one that was named and cannot be used.
void load_encoders(EngineOptions& options, const Observer& observer = {});

}  // namespace longreach
