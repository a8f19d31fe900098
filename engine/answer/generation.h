#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "engine/answer/sampler.h"
#include "engine/context.h"
#include "engine/model_parts.h"
#include "engine/reader.h"
#include "models/text/text_stream.h"

namespace longreach {

using OnText = std::function<void(std::string_view)>;

// One answer, as it is decoded. The model must outlive it.
class Generation {
 public:
  // The `max_tokens` of `sampling` is taken at its word.
  Generation(const Model::Parts& model, const SamplingOptions& sampling,
             models::TextStream::Start start = models::TextStream::Start::kNewText);

  // Picks the next token, and returns the text that it completes.
  std::string pick(std::span<const float> logits);

  // The last pick, which the context takes next unless the answer is over.
  Token token() const { return token_; }
  bool over() const { return complete_ || tokens_ == limit_; }
  // Whether the model ended it. The token that does so is not counted.
  bool complete() const { return complete_; }
  std::int64_t tokens() const { return tokens_; }

  // Extends the context by the prompt, and then fills in the answer's text, length and completeness as it
  // goes, so that an exception leaves what was said until then.
  void run(Context& context, std::span<const Token> prompt, Answer& answer, const OnText& on_text,
           const Observer& observer);

 private:
  std::span<const Token> stops_;
  std::int64_t limit_;
  Sampler sampler_;
  models::TextStream stream_;
  Token token_ = 0;
  std::int64_t tokens_ = 0;
  bool complete_ = false;
};

}  // namespace longreach
