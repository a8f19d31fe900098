#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/document.h"
#include "engine/engine.h"
#include "engine/text.h"

namespace longreach {

struct Answer {
  std::string text;
  std::vector<Source> sources;  // The best first, but those of a list in its order.
  std::int64_t context_tokens = 0;
  std::int64_t generated_tokens = 0;
  bool complete = false;           // False if a limit ended it.
  std::int64_t cached_tokens = 0;  // Of the context, those that came from the store.
  // From 0 to 1: how likely it is to be right, by its sources and the model's own probabilities.
  std::optional<double> support;
  bool doubtful = false;  // The support is low.
  // From 0 to 1, for equal stretches of the text: how well each matches the question. Empty without a search.
  std::vector<float> heat;
  bool spread_thin = false;          // The question is on the whole text, but was answered from passages.
  std::optional<Coverage> coverage;  // Of a survey.
  std::int64_t unread_tokens = 0;    // The end of a conversation that a hurried answer did not wait for.
  AnswerLimit limit = AnswerLimit::kMaxTokens;  // The one that ended it, unless it is complete.
  std::string reasoning;  // What the model thought before `text`. Its tokens count among the generated.
  Mode mode = Mode::kFull;
};

// It gets an answer as that is made, in pieces of valid UTF-8.
using OnText = std::function<void(std::string_view)>;

// What a mode costs, by the model's size and the kind of device. Nothing is timed.
struct ModeChoice {
  Mode mode = Mode::kFull;
  double prefill_seconds = 0;  // Of the whole text, roughly.
};

// kAuto is kFull if the prefill is cheap, or if an option is of no use without one. Throws
// std::invalid_argument for kRetrieve with a `reread` of 0.
ModeChoice choose_mode(const Model& model, const EngineOptions& engine, const ReaderOptions& reader,
                       std::int64_t text_tokens);

// How many tokens an answer reads again under these options, if it does.
std::int64_t reread_tokens(const Engine& engine, const ReaderOptions& options);

// What an Engine must be planned for, to answer on any text of so many tokens, with the question.
std::int64_t tokens_needed(const Model& model, const ReaderOptions& options, std::int64_t text_tokens);

// Documents as the start of a prompt. It needs no weights, so its length can go into an Engine's plan. The
// model must outlive it.
class Corpus {
 public:
  Corpus(const Model& model, std::vector<Document> documents, ReaderOptions options);
  ~Corpus();

  // The tokens that a Reader ingests.
  std::int64_t tokens() const;
  // What an Engine must be planned for, to ingest the documents and answer this question. Throws
  // std::runtime_error if the context limit leaves no room for an answer.
  std::int64_t tokens_needed(std::string_view question) const;
  // The tokens that the question adds to them.
  std::int64_t question_tokens(std::string_view question) const;
  // Settles the mode, which is otherwise kFull, and returns the same for all of these questions. It sets what
  // `options` need for that mode, for searching and for requests on the whole text, and raises their batch so
  // that Reader::ask_all can answer up to `batch` at once. Their `kept_tokens` should be 0, for no store, or
  // else tokens(). Without this call, a Reader answers every question from passages.
  std::int64_t plan_questions(std::span<const std::string> questions, std::int64_t batch,
                              EngineOptions& options, const Observer& observer = {});
  // False if all of those are on the whole text, so that a Reader neither indexes nor ingests.
  bool searched() const;
  const ModeChoice& mode() const;
  // Makes the options leave room to decode and to store its images.
  void plan_images(EngineOptions& options) const;

  struct Impl;
  const Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// The answers to several questions, which are computed together, as far as the engine's batch allows. Until
// it goes, nothing else may use the engine.
class Answers {
 public:
  struct Impl;
  explicit Answers(std::unique_ptr<Impl> impl);
  Answers(Answers&&) noexcept;
  ~Answers();

  // Those of the questions in turn. After an exception there are no more.
  Answer next(const OnText& on_text, const Observer& observer = {});

 private:
  std::unique_ptr<Impl> impl_;
};

// Answers questions on a corpus, which it reads once. Questions do not see each other. With no documents, a
// question is a plain prompt.
class Reader {
 public:
  // Indexes the corpus, and in the full mode ingests it, as Context::keep() does. It and the engine must
  // outlive the reader.
  Reader(Engine& engine, const Corpus& corpus, const Observer& observer = {});
  ~Reader();

  Answer ask(std::string_view question, const OnText& on_text, const Observer& observer = {});
  // The reader must outlive the result. On the CPU, each answer is the one that ask() would give.
  Answers ask_all(std::vector<std::string> questions);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach
