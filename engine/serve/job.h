#pragma once

#include <list>
#include <memory>
#include <vector>

#include "engine/serve/choice.h"
#include "engine/serve/mailbox.h"
#include "engine/serve/task.h"

namespace longreach::serve {

// What jobs work with, and count their work in.
struct Workshop {
  Engine& engine;
  const Model::Parts& model;
  const Answerer& answerer;
  const Observer& observer;
  ServiceStats& stats;
};

// One request on its way through the engine, in steps of about a page: its text is read, it is searched, its
// short prompt or the rest of its long one is computed, and its choices decode. It holds no context until its
// first step.
class Job {
 public:
  // Its choices are numbered from `first_choice`.
  Job(Workshop& workshop, Task task, std::int64_t first_choice, std::shared_ptr<Mailbox> mailbox);

  const Room& room() const { return task_.room; }
  const Mailbox* submission() const { return mailbox_.get(); }
  bool decoding() const { return phase_ == Phase::kDecoding; }
  bool finished() const { return decoding() && choices_.empty() && started_ == task_.request.choices; }
  bool abandoned() const { return mailbox_->abandoned(); }
  // About how many tokens it has to compute before it decodes. All of its text counts until it is opened.
  std::int64_t backlog() const;

  // Whether it is reading pages that the other would compute too.
  bool will_read_for(const Job& other) const;
  // Lets the other find the pages that they have in common.
  void share_with(const Job& other);

  // Finds its pages in the store.
  void open();
  // One step before it decodes.
  void advance();
  // A token of each of its choices. After they are made, settle() replaces those that are over.
  void add_moves(std::vector<Context::Move>& moves);
  void settle();

  // Saves the pages that it has read, if it can, and gives up its contexts.
  void stop() noexcept;
  void fail(std::exception_ptr failure) { mailbox_->fail(std::move(failure)); }

 private:
  enum class Phase : std::uint8_t { kNew, kReading, kSearching, kPrompting, kDecoding };

  std::span<const Token> text() const { return std::span(task_.encoding.tokens).first(task_.ingested); }
  // The prompt that the answer follows, as the model sees it.
  std::span<const Token> seen_prompt() const {
    return short_prompt_.empty() ? task_.encoding.tokens : short_prompt_;
  }
  std::int64_t pages_in_common(const Job& other) const;
  void count(const Usage& usage);
  void end_reading();
  void search();
  void prompt();
  void score(std::span<const Token> tokens);
  void echo(std::int64_t choice);
  void take(Choice& choice, std::span<const float> logits);
  void post(Update update);

  Workshop& workshop_;
  Task task_;
  std::int64_t first_choice_;
  std::shared_ptr<Mailbox> mailbox_;
  Phase phase_ = Phase::kNew;
  std::unique_ptr<Context> context_;  // The last choice takes it over.
  std::vector<Token> short_prompt_;
  std::span<const Token> pending_;  // What is left of the prompt.
  std::vector<float> logits_;       // After what is done of it.
  std::vector<ScoredToken> scores_;
  std::int64_t score_bytes_ = 0;
  std::optional<std::vector<Excerpt>> sources_;
  std::int64_t started_ = 0;
  std::list<Choice> choices_;
};

}  // namespace longreach::serve
