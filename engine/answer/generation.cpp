#include "engine/answer/generation.h"

#include <algorithm>

namespace longreach {

Generation::Generation(const Model::Parts& model, const SamplingOptions& sampling,
                       models::TextStream::Start start)
    : stops_(sampling.endless ? std::span<const Token>() : model.stop_tokens),
      limit_(sampling.max_tokens),
      sampler_(sampling, model.config.sampling),
      stream_(model.tokenizer, start) {}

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
  for (std::span<const Token> next = prompt; !over(); next = {&token_, 1}) {
    const std::string text = pick(context.extend(next, observer));
    answer.text += text;
    answer.generated_tokens = tokens_;
    answer.complete = complete_;
    if (!text.empty()) on_text(text);
  }
}

}  // namespace longreach
