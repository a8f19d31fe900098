#include "tools/eval/evaluation.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/benchmark.h"
#include "tools/eval/baselines.h"
#include "tools/quantity.h"
#include "tools/stopwatch.h"

namespace longreach::tools {
namespace {

// For the index of a text, or the baselines'.
constexpr std::int64_t kIndexRamPerToken = 48;

EngineOptions options_for(const EvalCommand& command, std::int64_t longest, std::int64_t prefilled,
                          const Observer& observer) {
  EngineOptions options = command.engine;
  options.kept_tokens = command.keep ? prefilled : 0;
  load_encoders(options, observer);
  options.later_ram_bytes += longest * kIndexRamPerToken;
  return options;
}

// In the retrieve mode, only the dense baseline's short text is.
std::int64_t prefilled_tokens(const EvalCommand& command, Mode mode, std::int64_t longest) {
  constexpr std::int64_t kLongestQuestion = 16 << 10;
  return mode == Mode::kFull ? longest
                             : std::min(longest, kLongestQuestion + command.short_length.value_or(0));
}

std::string hash_of(const Probe& probe) {
  std::vector<std::string> texts = probe.answers;
  texts.insert(texts.begin(), probe.question);
  return fmt::format("{:016x}", stable_hash(texts, probe.text_hash));
}

Extent extent_of(std::string_view text, const Source& source) {
  std::size_t start = 0;
  for (std::int64_t line = 1; line < source.line; ++line) start = text.find('\n', start) + 1;
  const auto begin = static_cast<std::int64_t>(text.find(source.text, start));
  return {begin, begin + std::ssize(source.text)};
}

// The share of the evidence of which half was read, or else of the answers.
double share_found(std::string_view text, std::span<const Extent> read, const Probe& probe) {
  std::string passages;
  for (const Extent& passage : read) passages.append(passage.of(text)).append("\n");
  if (probe.evidence.empty()) return score(passages, probe.answers);
  const auto is_read = [&](const Extent& span) {
    std::int64_t bytes = 0;
    for (const Extent& passage : read)
      bytes +=
          std::max<std::int64_t>(std::min(span.end, passage.end) - std::max(span.begin, passage.begin), 0);
    return 2 * bytes >= span.end - span.begin;
  };
  return static_cast<double>(std::ranges::count_if(probe.evidence, is_read)) /
         static_cast<double>(probe.evidence.size());
}

void ignore(std::string_view /*piece*/) {}

}  // namespace

Evaluation::Evaluation(const EvalCommand& command, const Model& model, std::int64_t longest,
                       Json::Members source, Judge judge, Console& console)
    : command_(command),
      model_(model),
      judge_(std::move(judge)),
      console_(console),
      meter_(console),
      mode_(choose_mode(model, command.engine, command.reader, longest).mode),
      engine_(
          model, options_for(command, longest, prefilled_tokens(command, mode_, longest), meter_.observer()),
          tokens_needed(model, command.reader, prefilled_tokens(command, mode_, longest)), meter_.observer()),
      predictions_(command.output, settings(std::move(source))) {
  announce_device(console, engine_);
}

void Evaluation::grade(const Trial& first, std::span<const Probe> probes,
                       const std::function<std::string()>& make_text, GridRow& row) {
  std::vector<std::pair<Trial, const Probe*>> open;
  for (Trial trial = first; const Probe& probe : probes) {
    if (const Grade* known = predictions_.find(trial, hash_of(probe))) {
      row.add(trial, *known);
    } else {
      open.emplace_back(trial, &probe);
    }
    ++trial.question;
  }
  if (open.empty()) return;

  console_.note(fmt::format("{}{}, by {}: from question {}", first.task,
                            first.length > 0 ? fmt::format(" at {} tokens", format_count(first.length)) : "",
                            first.method, open.front().first.question + 1));
  const std::string text = make_text();
  const auto ask_all = [&](const Method& method) {
    for (const auto& [trial, probe] : open) {
      console_.set_status(fmt::format("Question {}...", trial.question + 1));
      const Stopwatch stopwatch;
      std::vector<Extent> read;
      const Answer answer = method(probe->question, read);
      Grade grade{.score = answer.doubtful ? 1.0 : 0.0, .depth = probe->depth, .hash = hash_of(*probe)};
      if (probe->answerable) {
        grade.score = judge_(answer.text, *probe);
        if (!read.empty()) grade.found = share_found(text, read, *probe);
        if (answer.support) grade.doubtful = answer.doubtful;
      }
      predictions_.add(
          trial, grade,
          {{"question", probe->question},
           {"answers", Json::array(std::vector<Json>(probe->answers.begin(), probe->answers.end()))},
           {"prediction", answer.text},
           {"support", answer.support},
           {"context_tokens", answer.context_tokens},
           {"seconds", stopwatch.seconds()},
           {"backend", engine_.describe()}});
      row.add(trial, grade);
    }
  };
  first.method == kBm25Method || first.method == kRetrievalMethod ? with_baseline(first, text, ask_all)
                                                                  : with_reader(first, text, ask_all);
  console_.clear_status();
}

// All that shapes an answer. A file of predictions goes on only under the same.
Json Evaluation::settings(Json::Members source) const {
  const auto& [mode, sinks, window, budget, dense_until, trained_length, selection, selection_life] =
      engine_.attention();
  const AttentionOptions within = engine_.attention_within_trained_length();
  const ReaderOptions& reader = command_.reader;
  const RopeOptions& rope = command_.engine.rope;
  source.insert(source.begin(),
                {{"model", command_.model},
                 {"checkpoint_hash", engine_.checkpoint_hash()},
                 {"weights", engine_.weight_type()},
                 {"kv", engine_.kv_type()},
                 {"attention", std::string(mode == AttentionMode::kDense ? "dense" : "sparse")},
                 {"sinks", *sinks},
                 {"window", *window},
                 {"budget", *budget},
                 {"dense_until", *dense_until},
                 {"trained_length", *trained_length},
                 {"selection", std::string(selection == Selection::kExact ? "exact" : "sketch")},
                 {"selection_life", *selection_life},
                 {"window_within", *within.window},
                 {"budget_within", *within.budget},
                 {"selection_life_within", *within.selection_life},
                 {"rope_base", rope.base},
                 {"rope_scale", rope.scale},
                 {"reread", reread_tokens(engine_, reader)},
                 {"always_reread", reader.reread.value_or(0) > 0},
                 {"mode", std::string(mode_ == Mode::kFull ? "full" : "retrieve")},
                 {"embedder", command_.engine.embedder.value_or(kDefaultEmbedder)},
                 {"reranker", command_.engine.reranker.value_or(kDefaultReranker)},
                 {"focus", reader.focus},
                 {"system", reader.system},
                 {"context_limit", reader.context_limit},
                 {"max_tokens", reader.sampling.max_tokens}});
  if (reader.think) source.emplace_back("think", true);
  return Json::object(source);
}

void Evaluation::with_reader(const Trial& first, const std::string& text,
                             const std::function<void(const Method&)>& use) {
  ReaderOptions options = command_.reader;
  options.mode = first.method == kDenseMethod ? Mode::kFull : mode_;
  if (first.method == kDenseMethod) {
    options.attention = AttentionMode::kDense;
    options.reread = 0;
  }
  const Corpus corpus(model_, {{fmt::format("{} #{}", first.task, first.question), text}}, options);
  Reader reader(engine_, corpus, meter_.observer(&engine_));
  use([&](const std::string& question, std::vector<Extent>& read) {
    // The baseline's question is marked too, so that no method has the better prompt.
    Answer answer = reader.ask(first.method == kDenseMethod ? mark_question(question) : question, ignore,
                               meter_.observer());
    for (const Source& source : answer.sources) read.push_back(extent_of(text, source));
    return answer;
  });
}

// The prompt has the form and the size of the one in which the engine rereads.
void Evaluation::with_baseline(const Trial& first, const std::string& text,
                               const std::function<void(const Method&)>& use) {
  Baselines index(text);
  ReaderOptions options = command_.reader;
  options.attention = AttentionMode::kDense;
  options.mode = Mode::kFull;
  if (options.reread == 0) options.reread.reset();
  const std::int64_t budget = reread_tokens(engine_, options);
  const Corpus nothing(model_, {}, options);
  Reader reader(engine_, nothing, {.warn = meter_.observer().warn});
  use([&](const std::string& question, std::vector<Extent>& read) {
    read = fill_budget(text,
                       first.method == kBm25Method ? index.bm25(question) : index.retrieve(question, engine_),
                       budget, counter_of(model_));
    std::string passages;
    for (const Extent& passage : read | std::views::reverse) passages += unwrap(text, passage) + "\n\n";
    return reader.ask(passages + mark_question(question), ignore, meter_.observer());
  });
}

}  // namespace longreach::tools
