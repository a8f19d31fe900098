#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "storage/digest.h"
#include "tools/commands.h"
#include "tools/eval/bm25.h"
#include "tools/eval/grid.h"
#include "tools/eval/haystack.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/quantity.h"
#include "tools/sample_text.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// For the template, a question, and the cutting of passages.
constexpr std::int64_t kSpareTokens = 1024;

// The questions of one text that one method has yet to answer.
struct Batch {
  Trial first;  // Of the puzzle's first question.
  const Puzzle& puzzle;
  std::vector<std::int64_t> open;
};

class Evaluation {
 public:
  Evaluation(const EvalCommand& command, Console& console)
      : command_(command),
        console_(console),
        meter_(console),
        prose_(read_sample_text(command.data_file, command.engine.ram_bytes, console)),
        model_(command.model, meter_.observer()),
        engine_(model_, engine_options(), tokens_needed(), meter_.observer()),
        predictions_(command.output, settings()) {
    announce_device(console, engine_);
    note_if_repeated(count_(prose_), longest(), console);
  }

  GridRow run(const std::string& task, std::int64_t length) {
    GridRow row{task, length};
    for (std::int64_t text = 0, first = 0; first < command_.limit; ++text) {
      const Puzzle puzzle = make_puzzle(task, command_.seed, text, command_.per_text);
      const std::int64_t count = std::min(std::ssize(puzzle.probes), command_.limit - first);
      for (const std::string method : {kOurMethod, kDenseMethod, kBm25Method}) {
        if (method != kOurMethod && command_.no_baselines) continue;
        Batch batch{{task, method, method == kDenseMethod ? short_length() : length, first}, puzzle};
        for (std::int64_t i = 0; i < count; ++i) {
          if (predictions_.find(trial_of(batch, i)) == nullptr) batch.open.push_back(i);
        }
        if (!batch.open.empty()) answer(batch);
        for (std::int64_t i = 0; i < count; ++i) row.add(batch.first, *predictions_.find(trial_of(batch, i)));
      }
      first += count;
    }
    return row;
  }

 private:
  static Trial trial_of(const Batch& batch, std::int64_t probe) {
    Trial trial = batch.first;
    trial.question += probe;
    return trial;
  }

  std::int64_t longest() const { return std::ranges::max(command_.lengths); }

  // With room for the question and the answer within the trained length.
  std::int64_t short_length() const {
    return command_.short_length.value_or(
        std::min<std::int64_t>(4096, *engine_.attention().trained_length * 7 / 8));
  }

  EngineOptions engine_options() const {
    EngineOptions options = command_.engine;
    options.kept_tokens = command_.keep ? longest() : 0;
    return options;
  }

  std::int64_t tokens_needed() const {
    const std::int64_t text = std::max(longest(), command_.short_length.value_or(4096));
    const std::int64_t system = command_.reader.system ? count_(*command_.reader.system) : 0;
    const std::int64_t reread = std::min(text, command_.reader.reread.value_or(kLargestDefaultReread));
    return text + text / 50 + 2 * (system + reread) +
           std::min(command_.reader.sampling.max_tokens, kLongestAnswer) + kSpareTokens;
  }

  // All that shapes an answer. A file of predictions goes on only under the same.
  Json settings() const {
    const auto& [mode, sinks, window, budget, dense_until, trained_length] = engine_.attention();
    const ReaderOptions& reader = command_.reader;
    const RopeOptions& rope = command_.engine.rope;
    return Json::object({{"model", command_.model},
                         {"weights", engine_.weight_type()},
                         {"attention", std::string(mode == AttentionMode::kDense ? "dense" : "sparse")},
                         {"sinks", *sinks},
                         {"window", *window},
                         {"budget", *budget},
                         {"dense_until", *dense_until},
                         {"trained_length", *trained_length},
                         {"rope_base", rope.base ? Json(*rope.base) : Json(nullptr)},
                         {"rope_scale", rope.scale},
                         {"reread", reread_tokens(engine_, reader)},
                         {"always_reread", reader.reread.value_or(0) > 0},
                         {"system", reader.system ? Json(*reader.system) : Json(nullptr)},
                         {"max_tokens", reader.sampling.max_tokens},
                         {"seed", std::to_string(command_.seed)},
                         {"per_text", command_.per_text},
                         {"text_hash", fmt::format("{:016x}", storage::Hasher().add(prose_).digest().low)}});
  }

  void answer(const Batch& batch) {
    console_.note(fmt::format("{} at {} tokens, by {}: from question {}", batch.first.task,
                              format_count(batch.first.length), batch.first.method,
                              batch.first.question + batch.open.front() + 1));
    const std::string text = make_haystack(batch.puzzle, prose_, batch.first.length, count_);
    if (batch.first.method == kBm25Method) return answer_from_bm25(batch, text);

    ReaderOptions options = command_.reader;
    if (batch.first.method == kDenseMethod) {
      options.attention = AttentionMode::kDense;
      options.reread = 0;
    }
    const Corpus corpus(model_, {{fmt::format("{} #{}", batch.first.task, batch.first.question), text}},
                        options);
    Reader reader(engine_, corpus, meter_.observer(&engine_));
    for (const std::int64_t i : batch.open) ask(reader, batch, i, batch.puzzle.probes[i].question, text);
  }

  // The prompt has the form and the size of the one in which the engine rereads.
  void answer_from_bm25(const Batch& batch, const std::string& text) {
    Bm25 index(text);
    ReaderOptions options = command_.reader;
    options.attention = AttentionMode::kDense;
    if (options.reread == 0) options.reread.reset();
    const std::int64_t budget = reread_tokens(engine_, options);
    const Corpus nothing(model_, {}, options);
    Reader reader(engine_, nothing, {.warn = meter_.observer().warn});
    for (const std::int64_t i : batch.open) {
      const std::string& question = batch.puzzle.probes[i].question;
      const std::string passages =
          fmt::format("{}", fmt::join(index.search(question, budget, count_), "\n\n"));
      ask(reader, batch, i, fmt::format("{}\n\nQuestion: {}\nAnswer:", passages, question), passages);
    }
  }

  // `text` is what the model reads, unless it rereads.
  void ask(Reader& reader, const Batch& batch, std::int64_t index, const std::string& prompt,
           const std::string& text) {
    const Probe& probe = batch.puzzle.probes[index];
    console_.set_status(
        fmt::format("Question {} of {}...", batch.first.question + index + 1, command_.limit));
    const Stopwatch stopwatch;
    const Answer answer = reader.ask(
        prompt, [](std::string_view) {}, meter_.observer());
    std::string reread;
    for (const Source& source : answer.sources) reread += source.text + '\n';
    const Mark mark{score(answer.text, probe.answers), score(reread.empty() ? text : reread, probe.answers),
                    probe.depth};
    predictions_.add(trial_of(batch, index), mark,
                     {{"question", probe.question},
                      {"answers", Json::array(std::vector<Json>(probe.answers.begin(), probe.answers.end()))},
                      {"prediction", answer.text},
                      {"context_tokens", answer.context_tokens},
                      {"seconds", stopwatch.seconds()},
                      {"backend", engine_.describe()}});
  }

  const EvalCommand& command_;
  Console& console_;
  ProgressMeter meter_;
  std::string prose_;
  Model model_;
  CountTokens count_ = [this](std::string_view text) { return std::ssize(model_.tokenize(text)); };
  Engine engine_;
  Predictions predictions_;
};

void save(const std::filesystem::path& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    throw std::runtime_error(
        fmt::format("{} cannot be written. Give another --svg.", printable_line(path.native())));
}

}  // namespace

void run(const EvalCommand& command, Console& console) {
  Evaluation evaluation(command, console);
  std::vector<GridRow> rows;
  if (command.svg) save(*command.svg, to_svg(rows));  // A wrong path shows now, and not hours from now.
  for (const std::string& task : command.tasks) {
    for (const std::int64_t length : command.lengths) {
      rows.push_back(evaluation.run(task, length));
      console.clear_status();
      if (command.json) print(to_json(rows.back()).line());
      if (command.svg) save(*command.svg, to_svg(rows));
    }
  }
  if (!command.json) print(to_markdown(rows));
}

}  // namespace longreach::tools
