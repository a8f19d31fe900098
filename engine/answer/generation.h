#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/answer/loop_detector.h"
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
  // The `max_tokens` of `sampling` is taken at its word. Its own stop tokens end even an endless answer.
  Generation(const Model::Parts& model, const SamplingOptions& sampling,
             models::TextStream::Start start = models::TextStream::Start::kNewText);

  // Makes the repetition penalty cover these tokens, or as many of the last as the model was trained on: a
  // longer text has nearly every token that an answer could use. It may be called for each part of a prompt.
  void note_prompt(std::span<const Token> prompt);
  // Replaces the detector by which run() ends a loop. With none, or if the answer is endless, it ends none.
  void detect_loops(std::optional<LoopDetector> detector);

  // Picks the next token, and returns the text that it completes.
  std::string pick(std::span<const float> logits);

  // The last pick, which the context takes next unless the answer is over.
  Token token() const { return token_; }
  bool over() const { return complete_ || tokens_ == limit_; }
  // Whether the model ended it. The token that does so is not counted.
  bool complete() const { return complete_; }
  std::int64_t tokens() const { return tokens_; }

  // Notes the prompt and extends the context by it. Then it fills in the answer's text, length and
  // completeness as it goes, so that an exception leaves what was said until then. A loop sets its limit.
  void run(Context& context, std::span<const Token> prompt, Answer& answer, const OnText& on_text,
           const Observer& observer);

 private:
  std::vector<Token> stops_;
  bool endless_;
  std::int64_t limit_;
  std::int64_t trained_length_;
  Sampler sampler_;
  models::TextStream stream_;
  std::optional<LoopDetector> loops_ = LoopDetector();
  Token token_ = 0;
  std::int64_t tokens_ = 0;
  bool complete_ = false;
};

}  // namespace longreach
