#include "engine/answer/generation.h"

#include <algorithm>
#include <utility>

namespace longreach {

Generation::Generation(const Model::Parts& model, const SamplingOptions& sampling,
                       models::TextStream::Start start)
    : stops_(sampling.stop_tokens),
      endless_(sampling.endless),
      limit_(sampling.max_tokens),
      trained_length_(model.config.trained_length),
      sampler_(sampling, model.config.sampling),
      stream_(model.tokenizer, start) {
  if (!endless_) stops_.insert(stops_.end(), model.stop_tokens.begin(), model.stop_tokens.end());
}

void Generation::note_prompt(std::span<const Token> prompt) {
  sampler_.note_prompt(prompt.last(std::min(std::ssize(prompt), trained_length_)));
}

void Generation::detect_loops(std::optional<LoopDetector> detector) { loops_ = std::move(detector); }

std::string Generation::pick(std::span<const float> logits) {
  token_ = sampler_.pick(logits);
  complete_ = std::ranges::find(stops_, token_) != stops_.end();
  tokens_ += complete_ ? 0 : 1;
  std::string text = complete_ ? "" : stream_.push(token_);
  if (over()) text += stream_.finish();
  return text;
}

void Generation::run(Context& context, std::span<const Token> prompt, Answer& answer, const OnText& on_text,
                     const Observer& observer) {
  note_prompt(prompt);
  for (std::span<const Token> next = prompt; !over(); next = {&token_, 1}) {
    const std::string text = pick(context.extend(next, observer));
    answer.text += text;
    answer.generated_tokens = tokens_;
    answer.complete = complete_;
    if (!text.empty()) on_text(text);
    if (!loops_ || endless_ || complete_) continue;
    loops_->push(text);
    if (over() ? loops_->suspicious() : loops_->looping()) {
      answer.limit = AnswerLimit::kLoop;
      return;
    }
  }
}

}  // namespace longreach
