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

// How much of a text an answer went through, section by section.
struct Coverage {
  std::int64_t tokens = 0;
  std::int64_t sections = 0;
  std::int64_t contributing = 0;    // The sections that had something to say.
  std::int64_t cut = 0;             // Those that had more to say than there was room for.
  std::int64_t routine_tokens = 0;  // They only repeat the text's usual wording, and were passed over.
  std::int64_t section_limit = 0;   // The most tokens that a section could say.
};

struct Answer {
  std::string text;
  std::vector<Source> sources;  // In document order. Empty if nothing was reread.
  std::int64_t context_tokens = 0;
  std::int64_t generated_tokens = 0;
  bool complete = false;           // False if a limit ended it.
  std::int64_t cached_tokens = 0;  // Of the context, those that came from the store.
  // From 0 to 1: how much of the question the sources say, where they say the answer. None without sources.
  std::optional<double> support;
  bool doubtful = false;  // The support is so low that the sources seem to hold no answer.
  // From 0 to 1, for equal stretches of the text: how much attention the question paid to each. Empty without
  // a search.
  std::vector<float> heat;
  bool spread_thin = false;  // The question points to no place in particular, and so is one for survey().
  std::optional<Coverage> coverage;  // Of a survey.
  std::int64_t unread_tokens = 0;    // The end of a conversation that a hurried answer did not wait for.
  AnswerLimit limit = AnswerLimit::kMaxTokens;  // The one that ended it, unless it is complete.
  std::string reasoning;  // What the model thought before `text`. Its tokens count among the generated.
};

// It gets an answer as that is made, in pieces of valid UTF-8.
using OnText = std::function<void(std::string_view)>;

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
  // Returns the same for all of these questions, and raises the batch of `options` so that Reader::ask_all
  // can answer up to `batch` of them at once.
  std::int64_t plan_questions(std::span<const std::string> questions, std::int64_t batch,
                              EngineOptions& options) const;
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
  // Ingests the corpus, as Context::keep() does. It and the engine must outlive the reader.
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
