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
  using Transcript::Transcript;
};

// A request, and what is known of its answer before it runs.
struct OfflineRequest {
  EngineRequest request;
  Answer answer;
};

// Runs requests on the caller's thread, as many at once as the engine's plan allows, and gives their answers
// in order. The engine and the retriever must outlive it.
struct Answers::Impl {
  // `make` is called for each index in order, once there may be room for its request.
  Impl(Engine& engine, Retriever* retriever, std::size_t count,
       std::function<OfflineRequest(std::size_t)> make);

  // An exception leaves in `answer` what was said until then.
  void next(Answer& answer, const OnText& on_text, const Observer& observer);

 private:
  struct Pending {
    std::shared_ptr<OutputQueue> output;
    Answer answer;
    std::vector<std::string> warnings;  // They wait for its turn, as does a failure.
  };

  void step();

  std::size_t count_;
  std::size_t made_ = 0;
  std::function<OfflineRequest(std::size_t)> make_;
  std::deque<Pending> pending_;
  SchedulerDependencies with_;
  Scheduler scheduler_;
};

// Throws std::invalid_argument for options that make no sense, so that they are refused before an ingest.
void require_sensible(const ReaderOptions& options);
// The same, if an answer on so many tokens could reread more than the trained length.
void require_fitting_reread(const Engine& engine, const ReaderOptions& options, std::int64_t tokens);

// For a whole prompt, in a dense context of its own.
EngineRequest plain_request(const Transcript& transcript, std::vector<Token> prompt, std::int64_t max_tokens);
// For a question on a transcript, which `text` holds. If it rereads, that may hold only the start. Both throw
// std::runtime_error if the context limit leaves no room for an answer.
OfflineRequest offline_request(const Transcript& transcript, Query query, Engine& engine, const Context& text,
                               RereadWhen when);
// The most tokens that this takes beside the transcript's, on any engine.
std::int64_t scratch_tokens(const Transcript& transcript, Query query);

}  // namespace longreach
