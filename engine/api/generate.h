#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "engine/prompt/transcript.h"
#include "engine/reader.h"
#include "engine/scheduler/scheduler.h"

// How the library's blocking calls use the scheduler.
namespace longreach {

struct Corpus::Impl : Transcript {
  Impl(const Model& whole, ReaderOptions reader)
      : Transcript(whole.impl(), std::move(reader)), source(whole) {}

  const Model& source;
  bool searched = true;  // Whether any question that it was planned for is a lookup.
  ModeChoice mode{options.mode == Mode::kRetrieve ? Mode::kRetrieve : Mode::kFull};
};

// Where a blocking call's requests run: on the caller's thread, or among a service's.
class Runner {
 public:
  virtual ~Runner() = default;

  // Whether to submit another, beside so many that are not yet collected.
  virtual bool wants_more(std::size_t pending) const = 0;
  virtual void submit(EngineRequest request, std::shared_ptr<OutputQueue> output) = 0;
  // Lets them go on a little, and gives what has come for one of them.
  virtual std::vector<Update> work(OutputQueue& awaited, const Observer& observer) = 0;
  virtual void fail_all(const std::exception_ptr& failure) = 0;
};

// As many at once as the engine's plan allows. The engine must outlive it.
std::unique_ptr<Runner> make_runner(Engine& engine);

// A request, and what is known of its answer before it runs.
struct OfflineRequest {
  EngineRequest request;
  Answer answer;
  // If set, it answers in place of the request, and has the runner to itself.
  std::function<Answer(Runner&, const OnText&, const Observer&)> survey;
};

// Runs requests, and gives their answers in order.
struct Answers::Impl {
  // `make` is called for each index in order, once there may be room for its request.
  Impl(std::shared_ptr<Runner> runner, std::size_t count, std::function<OfflineRequest(std::size_t)> make)
      : runner_(std::move(runner)), count_(count), make_(std::move(make)) {}

  // An exception leaves in `answer` what was said until then.
  void next(Answer& answer, const OnText& on_text, const Observer& observer);

 private:
  struct Pending {
    std::shared_ptr<OutputQueue> output;
    Answer answer;
    decltype(OfflineRequest::survey) survey;
    std::vector<std::string> warnings;  // They wait for its turn, as does a failure.
  };

  void submit_next();
  // Returns whether it is over.
  bool take(Update update, Answer& answer) const;

  std::deque<Pending> pending_;
  std::shared_ptr<Runner> runner_;
  std::size_t count_;
  std::size_t made_ = 0;
  std::function<OfflineRequest(std::size_t)> make_;
};

// Throws std::invalid_argument for options that make no sense, so that they are refused before an ingest.
void require_sensible(const ReaderOptions& options);
// The same, if an answer on so many tokens could reread more than the trained length.
void require_fitting_reread(const Engine& engine, const ReaderOptions& options, std::int64_t tokens);

// Those of neither turns nor pictures.
std::int64_t document_tokens(const Transcript& transcript);
// Whether they are enough for a search to need the encoders.
bool needs_encoders(const Transcript& transcript);
// The RAM of an index, for each byte of its text. English prose takes 3, and Chinese or short paragraphs up
// to this.
inline constexpr std::int64_t kIndexRamPerByte = 8;

// EngineOptions::recent_pages for one user: a text's tail, and the pages of a question and its answer.
inline constexpr std::int64_t kRecentPagesOfOne = 6;

// For a whole prompt, in a dense context of its own.
EngineRequest plain_request(const Model::Impl& model, const ReaderOptions& options, std::vector<Token> prompt,
                            std::int64_t max_tokens);
// What a question on a transcript does with a search. The options have their mode settled.
std::optional<Retrieval> retrieval_on(const Transcript& transcript, const Query& query,
                                      const AttentionSettings& settings, const ReaderOptions& options);
// For a question on a transcript, which `text` holds. The options are its own, with their mode settled.
// If it rereads, that may hold only the start, or
// nothing. Both throw std::runtime_error if the context limit leaves no room for an answer.
OfflineRequest offline_request(const Transcript& transcript, Query query, Engine& engine, const Context& text,
                               Index& index, const ReaderOptions& options);
// The most tokens that a lookup takes beside the transcript's, on any engine.
std::int64_t scratch_tokens(const Transcript& transcript, Query query);

}  // namespace longreach
