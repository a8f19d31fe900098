#pragma once

#include <future>
#include <list>
#include <memory>
#include <vector>

#include "engine/retrieval/retriever.h"
#include "engine/scheduler/generation.h"
#include "engine/scheduler/model_drafter.h"
#include "engine/scheduler/output_queue.h"

namespace longreach {

// What a scheduler's requests work with, and count their work in.
struct SchedulerDependencies {
  Engine& engine;
  // A service shares out time, and scans texts on other threads. Otherwise the order of steps depends on no
  // clock.
  bool serves = false;
  Observer observer;
  ServiceStats stats;
  std::optional<ModelDrafter> drafter;  // From its first use on.
};

// One request on its way through ingest, retrieval, prefill and decoding, in steps of about a page. It skips
// what it does not need, and holds no context until it is opened.
class RequestState {
 public:
  // Its choices are numbered from `first_choice`.
  RequestState(SchedulerDependencies& with, EngineRequest request, std::int64_t first_choice,
               std::shared_ptr<OutputQueue> output);

  const Reservation& reservation() const { return request_.reservation; }
  const OutputQueue* submission() const { return output_.get(); }
  bool abandoned() const { return output_->abandoned(); }
  bool finished() const {
    return phase_ == Phase::kDecode && choices_.empty() && started_ == request_.params.choices;
  }
  // Whether another thread is working for it, even after so long. Then it can neither step nor go.
  bool busy(std::chrono::milliseconds patience = {}) const;
  // About how many tokens it has to compute before it decodes. All of its text counts until it is opened.
  std::int64_t backlog() const;

  // Whether it is reading pages that the other would compute too.
  bool will_read_for(const RequestState& other) const;
  // Lets the other find the pages that they have in common.
  void share_with(const RequestState& other);

  // Finds its pages in the store.
  void open();
  // What it has for a shared forward pass: the end of its prefill, or a token of each choice. Those get
  // drafts if it is told what the pass has without any: a row for each of `answers`, and `rows` in all.
  std::vector<Context::Chunk> chunks(std::int64_t answers = 0, std::int64_t rows = 0);
  std::int64_t answers() const { return std::ssize(choices_); }
  // A step of its own, if it has no chunks.
  void advance();
  // After either, it does what costs the engine next to nothing, such as to start and to end choices.
  void settle();
  bool decoding() const { return phase_ == Phase::kDecode; }

  // Saves the pages that it has read, if it can, and gives up its contexts.
  void stop() noexcept;
  void fail(std::exception_ptr failure) { output_->fail(std::move(failure)); }

 private:
  enum class Phase : std::uint8_t { kNew, kEncode, kIngest, kRetrieve, kPrefill, kDecode };

  struct Choice {
    std::int64_t index = 0;
    std::unique_ptr<Context> context;
    Generation generation;
    PromptLookup lookup;
    std::vector<Token> rows;  // Its picks that the context lacks, and then any draft.
    std::int64_t picks = 0;   // How many of the first kind.
  };

  std::int64_t pages_in_common(const RequestState& other) const;
  void count(const Usage& usage);
  Observer own_observer() const;
  void in_background(std::function<void()> work);
  void keep_index();
  void make_context(std::optional<AttentionMode> attention);
  void end_ingest();
  void end_retrieval();
  void skip_recent();
  void prefill();
  void prefilled(std::int64_t tokens);
  void start_choices();
  std::optional<LoopDetector> loop_detector() const;
  void echo(std::int64_t choice);
  void add_draft(Choice& choice, std::int64_t answers, std::int64_t rows);
  void take(Choice& choice, Update update);
  void post(std::int64_t choice, Update update, const Generation* generation = nullptr);

  SchedulerDependencies& with_;
  const Model::Impl& model_;
  EngineRequest request_;
  std::int64_t first_choice_;
  std::shared_ptr<OutputQueue> output_;
  Phase phase_ = Phase::kNew;
  std::unique_ptr<Context> context_;  // The last choice takes it over.
  std::unique_ptr<Search> search_;
  std::span<const Token> pending_;  // What is left of the suffix.
  bool pending_is_prompt_ = true;   // Unless a search has put other tokens in its place.
  std::vector<float> logits_;       // After the prefill.
  std::vector<ScoredToken> scores_;
  std::int64_t score_bytes_ = 0;
  std::int64_t started_ = 0;
  std::list<Choice> choices_;
  std::future<void> background_;  // It is last, so that the others outlive its work.
};

}  // namespace longreach
