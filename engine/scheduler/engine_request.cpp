#include "engine/scheduler/engine_request.h"

#include <algorithm>

#include "engine/executor/engine_impl.h"
#include "engine/retrieval/retriever.h"

namespace longreach {

Reasoning reasoning_after(const Model::Impl& model, std::span<const Token> prompt) {
  constexpr std::size_t kEndTokens =
      16;  // Enough for what opens a block and the space after it, even as bytes.
  const ReasoningSyntax syntax = reasoning_syntax_of(model.chat);
  if (syntax == ReasoningSyntax::kNone) return Reasoning::kNever;
  std::string end;
  for (const Token token : prompt.last(std::min(prompt.size(), kEndTokens)))
    end += token < 0 ? "." : model.tokenizer.bytes(token);
  if (opens_reasoning(syntax, end)) return Reasoning::kBegun;
  return syntax == ReasoningSyntax::kHarmony && end.ends_with("<|message|>") ? Reasoning::kOver
                                                                             : Reasoning::kPossible;
}

std::int64_t EngineRequest::prefill_tokens(const Model::Impl& model) const {
  const std::int64_t last_page = ingested % kTokensPerPage;
  std::int64_t tokens = last_page + std::ssize(suffix);
  if (rereads()) {
    // The budget leaves out the first document's heading, so an empty passage brings that in.
    const std::vector<Passage> nothing(query->searched.empty() ? 0 : 1);
    tokens = retrieval_tokens(model.config, retrieval->tokens, prompt->tokens(), prompt->image_load,
                              std::ssize(query->short_prompt(model, *prompt, nothing)));
  } else if (retrieval && retrieval->use == Retrieval::Use::kRestate) {
    tokens = retrieval_tokens(model.config, retrieval->tokens, prompt->tokens(), {}, tokens);
  }
  return retrieval ? std::max({tokens, last_page + std::ssize(query->probe.tokens), search_tokens(ingested)})
                   : tokens;
}

// Only full pages count, since the plan gives each context the one that it is filling.
void EngineRequest::reserve(const Model::Impl& model, std::int64_t contexts) {
  reservation = {contexts, prefix != nullptr ? 0 : ingested / kTokensPerPage,
                 prefill_tokens(model) / kTokensPerPage +
                     contexts * kernels::ceil_div(params.sampling.max_tokens, kTokensPerPage)};
}

std::optional<Retrieval> plan_retrieval(const Engine& engine, const ReaderOptions& options,
                                        std::int64_t prompt_tokens) {
  return plan_retrieval(engine.impl().config, engine.impl().plan.settings, options, prompt_tokens);
}

std::optional<Retrieval> plan_retrieval(const models::DecoderConfig& config, AttentionSettings settings,
                                        const ReaderOptions& options, std::int64_t prompt_tokens) {
  using enum Retrieval::Use;
  settings.mode = options.attention.value_or(settings.mode);
  const Reach reach = reach_of(settings, (prompt_tokens - 1) / kTokensPerPage, Purpose::kScratch);
  const bool slides_past = std::ranges::all_of(config.layers, [&](const models::LayerConfig& layer) {
    return sliding_window_of(settings, layer.attention.sliding_window).value_or(prompt_tokens) <
           prompt_tokens;
  });
  if (options.reread == 0)
    return reach.takes_focus() ? std::optional(Retrieval{.use = kFocus, .by_attention = !options.focus})
                               : std::nullopt;
  const std::int64_t budget = reread_budget(config, options.reread, settings.trained_length);
  if (options.reread || options.mode == Mode::kRetrieve || slides_past ||
      prompt_tokens > settings.trained_length)
    return Retrieval{kReread, budget, !options.reread && is_small_reader(config)};
  // In a short text, every passage is near the question already.
  const bool restates = prompt_tokens > 2 * budget && prompt_tokens + 2 * budget <= settings.trained_length;
  return Retrieval{restates ? kRestate : kCite, budget};
}

}  // namespace longreach
