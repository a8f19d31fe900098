#include "engine/api/survey_thread.h"

#include <algorithm>
#include <limits>

#include "engine/api/map_reduce.h"
#include "engine/executor/engine_impl.h"

namespace longreach {
namespace {

constexpr std::chrono::milliseconds kPatience{20};

class ServiceRunner final : public Runner {
 public:
  ServiceRunner(const Capacity& capacity, OutputQueue& client, const SurveyThread::Submit& submit)
      : capacity_(capacity), client_(client), submit_(submit) {}

  // Half of the batch is left to others.
  bool wants_more(std::size_t pending) const override {
    return std::cmp_less(2 * pending, capacity_.total.contexts);
  }

  void submit(EngineRequest request, std::shared_ptr<OutputQueue> output) override {
    request.warn = nullptr;  // The scheduler may hold the request for longer than this thread lives.
    request.reserve(capacity_.engine->impl().model);
    if (!capacity_.total.holds(request.reservation))
      throw ContextTooLong(
          "A section and its answer do not fit in this server's memory. Lower reread or max_tokens.");
    std::erase_if(open_, [](const auto& queue) { return queue->open_choices() == 0; });
    submit_(std::move(request), open_.emplace_back(std::move(output)));
  }

  std::vector<Update> work(OutputQueue& awaited, const Observer& /*observer*/) override {
    if (client_.abandoned()) throw ServiceClosed("The request was given up.");
    return awaited.collect(kPatience);
  }

  void fail_all(const std::exception_ptr& /*failure*/) override {
    for (const auto& queue : open_) queue->discard();
  }

 private:
  const Capacity& capacity_;
  OutputQueue& client_;
  const SurveyThread::Submit& submit_;
  std::vector<std::shared_ptr<OutputQueue>> open_;
};

struct StopString : std::exception {};

void serve_survey(const Survey& survey, std::span<const std::string> stops, Runner& runner,
                  OutputQueue& output) {
  std::string held;  // What may be the start of a stop string.
  std::string said;
  const auto on_text = [&](std::string_view piece) {
    held += piece;
    std::size_t stop = std::string::npos;
    std::size_t sure = held.size();
    for (const std::string& each : stops) {
      stop = std::min(stop, held.find(each));
      sure = std::min(sure, held.size() - overlap_of(held, each));
    }
    sure = stop != std::string::npos ? stop : sure;
    said.append(held, 0, sure);
    if (sure > 0) output.post({.text = held.substr(0, sure)});
    held.erase(0, sure);
    if (stop != std::string::npos) throw StopString();
  };
  const Observer observer{
      .reasoning = [&](std::string_view piece) { output.post({.reasoning = std::string(piece)}); }};

  output.count({.prompt_tokens = survey.prompt.tokens()});
  Update last{.finish = Finish::kStop, .sources = std::vector<Excerpt>()};
  try {
    Surveyed result = run_survey(survey, runner, on_text, observer);
    output.count({.generated_tokens = result.answer.generated_tokens});
    last.text = held;
    if (!result.answer.complete) last.finish = Finish::kLength;
    last.coverage = result.answer.coverage;
    last.sources = std::move(result.excerpts);
  } catch (const StopString&) {
    output.count({.generated_tokens = std::ssize(survey.model.tokenizer.encode(said))});
  }
  output.post(std::move(last));
}

}  // namespace

SurveyThread::SurveyThread(const Capacity& capacity, EngineRequest request,
                           std::shared_ptr<OutputQueue> output, Submit submit) {
  const Request& params = request.params;
  const bool limited = params.max_tokens && params.max_tokens != kNoTokenLimit;
  if (params.sampling.max_tokens == 0)
    throw std::invalid_argument("A request on the whole text needs a max_tokens above 0.");
  Survey survey{capacity.engine->impl().model,
                *request.prompt,
                *request.query,
                {.reread = params.reread,
                 .sampling = params.sampling,
                 .allow_loops = true,
                 .think = request.reasoning == Reasoning::kBegun,
                 .whole_max_tokens = limited ? *params.max_tokens : std::numeric_limits<std::int64_t>::max()},
                *capacity.engine->attention().trained_length,
                params.sampling.max_tokens,
                capacity.engine->impl().encoders};
  thread_ = std::jthread([this, &capacity, survey = std::move(survey), request = std::move(request),
                          output = std::move(output), submit = std::move(submit)] {
    try {
      ServiceRunner runner(capacity, *output, submit);
      serve_survey(survey, request.params.stops, runner, *output);
    } catch (...) {
      output->fail(std::current_exception());
    }
    done_ = true;
  });
}

}  // namespace longreach
