#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/attention/reach.h"
#include "engine/context.h"
#include "engine/prompt/answer_form.h"
#include "engine/retrieval/retriever.h"

namespace longreach {

// What running requests take of an engine's plan.
struct Reservation {
  std::int64_t contexts = 0;
  std::int64_t text_pages = 0;     // Of prompts, which the store may keep.
  std::int64_t scratch_pages = 0;  // Of all else.

  Reservation operator+(const Reservation& other) const {
    return {contexts + other.contexts, text_pages + other.text_pages, scratch_pages + other.scratch_pages};
  }
  bool holds(const Reservation& other) const {
    return other.contexts <= contexts && other.text_pages <= text_pages &&
           other.scratch_pages <= scratch_pages;
  }
};

// For an answer that starts a turn after these tokens, or after any that end with them.
Reasoning reasoning_after(const Model::Impl& model, std::span<const Token> prompt);

// Work for the embedder or the reranker, which takes turns with the decoder's.
class EncoderJob {
 public:
  virtual ~EncoderJob() = default;

  // What is left, as tokens of a prompt that would take as long. With 0, it is done.
  virtual std::int64_t backlog() const = 0;
  // About a page's work.
  virtual void step() = 0;
};

// A request that has been tokenized and checked. Every command makes these, and the scheduler runs them.
struct EngineRequest {
  std::span<const Token> text() const { return std::span(prompt->encoding.tokens).first(ingested); }
  bool rereads() const { return retrieval && retrieval->use == Retrieval::Use::kReread; }
  bool scores_prompt() const { return params.echo && params.alternatives; }
  // The most tokens that it computes before its answer, beside the whole pages of its text.
  std::int64_t prefill_tokens(const Model::Impl& model) const;
  // Makes a reservation for answers in so many contexts at once.
  void reserve(const Model::Impl& model, std::int64_t contexts = 1);

  Request params;  // Its prompt is not used, and its sampling has the limit on the answer.
  std::shared_ptr<const Prompt> prompt = std::make_shared<Prompt>();
  std::int64_t ingested = 0;        // The prompt's first tokens, which are read as text.
  const Context* prefix = nullptr;  // If set, it has those already. It must outlive the request.
  std::vector<Token> suffix;        // What follows them, unless passages take the place of both.
  std::optional<AttentionMode> attention;
  // Whether its own contexts use recent pages, as the salt and `store` of `params` allow.
  bool shares = false;

  std::optional<Query> query;
  std::optional<Retrieval> retrieval;  // If set, the query is searched for.
  std::shared_ptr<Index> index;        // Of the prompt, for that.

  bool surveys = false;             // If so, it is not for the scheduler, but for run_survey().
  std::shared_ptr<EncoderJob> job;  // If set, it is all that there is to do.

  std::vector<SharedPicture> pictures;  // Those of the prompt that it has to keep.
  std::int64_t opening_bytes = 0;       // Of the start token that was put before a text.
  bool continues_text = false;          // Whether the answer goes on with the prompt's last words.
  Reasoning reasoning = Reasoning::kNever;
  std::function<bool(std::string_view answer)> is_stuck;  // If set, another test for a loop.
  std::function<void(std::string_view)> warn;  // If set, it gets the warnings that are about this request.
  Reservation reservation;
};

// EngineRequest::retrieval, for a prompt of so many tokens. Any thread may call it.
std::optional<Retrieval> plan_retrieval(const Engine& engine, const ReaderOptions& options,
                                        std::int64_t prompt_tokens);
// The same, before there is an engine.
std::optional<Retrieval> plan_retrieval(const models::DecoderConfig& config, AttentionSettings settings,
                                        const ReaderOptions& options, std::int64_t prompt_tokens);

}  // namespace longreach
