#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <limits>
#include <stdexcept>

#include "engine/benchmark.h"
#include "tools/documents/input.h"
#include "tools/eval/agreement.h"
#include "tools/eval/evaluation.h"
#include "tools/eval/example_file.h"
#include "tools/eval/perplexity.h"
#include "tools/eval/question_set.h"
#include "tools/process.h"
#include "tools/sample_text.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using OnRow = std::function<void(const GridRow&)>;

// The baselines that search.
std::vector<const char*> searching_methods(const EvalCommand& command) {
  if (command.no_baselines || command.no_bm25) return {};
  return {kBm25Method, kRetrievalMethod};
}

void run_generated(EvalCommand command, Console& console, const OnRow& on_row) {
  constexpr std::int64_t kShortLength = 4096;
  if (command.reader.sampling.max_tokens == 0) command.reader.sampling.max_tokens = 128;
  const std::int64_t limit = command.limit.value_or(50);
  const std::string prose = read_sample_text(command.data_file, command.engine.ram_bytes, console);
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  const CountTokens count = counter_of(model);
  const std::int64_t longest =
      std::max(std::ranges::max(command.lengths),
               command.no_baselines ? 0 : command.short_length.value_or(kShortLength));
  Evaluation evaluation(
      command, model, longest + longest / 50,
      {{"seed", std::to_string(command.seed)},
       {"per_text", command.per_text},
       {"text_hash", fmt::format("{:016x}", stable_hash({&prose, 1}))}},
      [](std::string_view prediction, const Probe& probe) { return score(prediction, probe.answers); },
      console);
  note_if_repeated(count(prose), std::ranges::max(command.lengths), console);
  // With room for the question and the answer within the trained length.
  const std::int64_t short_length =
      command.short_length.value_or(std::min(kShortLength, evaluation.trained_length() * 7 / 8));
  for (const std::string& task : command.tasks) {
    const Puzzle puzzle = make_puzzle(task, command.seed, 0, command.per_text);
    require_room(puzzle, std::ranges::min(command.lengths), count, "--length");
    if (!command.no_baselines) require_room(puzzle, short_length, count, "--short-length");
  }

  for (const std::string& task : command.tasks) {
    for (const std::int64_t length : command.lengths) {
      GridRow row{task, length};
      for (std::int64_t text = 0; row.all.count < limit; ++text) {
        const Puzzle puzzle = make_puzzle(task, command.seed, text, command.per_text);
        const std::int64_t first = row.all.count;
        const auto probes =
            std::span(puzzle.probes).first(std::min(std::ssize(puzzle.probes), limit - first));
        const auto grade = [&](const char* method, std::int64_t tokens) {
          evaluation.grade(
              {task, method, tokens, first}, probes,
              [&] { return make_haystack(puzzle, prose, tokens, count); }, row);
        };
        grade(kOurMethod, length);
        // The baselines give no warning.
        if (command.no_baselines || !probes.front().answerable) continue;
        grade(kDenseMethod, short_length);
        for (const char* method : searching_methods(command)) grade(method, length);
      }
      on_row(row);
    }
  }
}

void run_benchmark(EvalCommand command, const Benchmark& benchmark, Console& console, const OnRow& on_row) {
  if (command.tasks.size() > 1 || !command.data_file)
    throw std::invalid_argument(
        fmt::format("{} is a benchmark's task. Give it alone, with its file as --data.", benchmark.name));
  if (command.reader.sampling.max_tokens == 0) command.reader.sampling.max_tokens = benchmark.max_tokens;
  const std::int64_t limit = command.limit.value_or(std::numeric_limits<std::int64_t>::max());
  const ExampleFile file(
      *command.data_file, benchmark,
      command.prompts_file ? std::optional(InputReader(console).read(*command.prompts_file)) : std::nullopt);
  if (!command.prompts_file)
    console.note("The prompt is longreach's own. For the benchmark's, give --prompts.");

  // Every example is checked, and the longest planned for, before any is answered.
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  const CountTokens count = counter_of(model);
  std::int64_t longest = 0;
  file.for_each(limit, [&](const Example&, const Posed& posed) {
    longest = std::max(longest, count(posed.text) + count(posed.question));
  });

  const Example* current = nullptr;
  Evaluation evaluation(
      command, model, longest, {{"prompt", file.prompt()}},
      [&](std::string_view prediction, const Probe&) { return benchmark.score(prediction, *current); },
      console);
  GridRow row{command.tasks.front()};
  file.for_each(limit, [&](const Example& example, const Posed& posed) {
    current = &example;
    std::vector<std::string> texts = example.choices;
    texts.insert(texts.begin(), posed.text);
    const Probe probe{posed.question, example.answers, std::nullopt, stable_hash(texts)};
    const std::int64_t index = row.all.count;
    const auto grade = [&](const char* method) {
      evaluation.grade(
          {row.task, method, 0, index}, {&probe, 1}, [&] { return posed.text; }, row);
    };
    grade(kOurMethod);
    std::ranges::for_each(searching_methods(command), grade);
  });
  on_row(row);
}

void run_questions(EvalCommand command, Console& console, const OnRow& on_row) {
  constexpr std::int64_t kAnswerTokens = 48;  // A longer answer would have the words by chance.
  if (command.tasks.size() > 1 || !command.data_file)
    throw std::invalid_argument("Give --task questions alone, with NAME.jsonl as --data.");
  if (command.reader.sampling.max_tokens == 0) command.reader.sampling.max_tokens = kAnswerTokens;
  const QuestionSet set =
      read_question_set(*command.data_file, command.limit.value_or(std::numeric_limits<std::int64_t>::max()));
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  const CountTokens count = counter_of(model);
  std::int64_t question_tokens = 0;
  for (const Probe& probe : set.probes) question_tokens = std::max(question_tokens, count(probe.question));
  Evaluation evaluation(command, model, count(set.text) + question_tokens, {}, judge_by_words, console);
  GridRow row{kQuestionsTask};
  const auto grade = [&](const char* method) {
    evaluation.grade(
        {kQuestionsTask, method}, set.probes, [&] { return set.text; }, row);
  };
  grade(kOurMethod);
  std::ranges::for_each(searching_methods(command), grade);
  on_row(row);
}

void save(const std::filesystem::path& path, const std::string& text,
          std::ios::openmode mode = std::ios::trunc) {
  if (!(std::ofstream(path, mode) << text << std::flush))
    throw std::runtime_error(
        fmt::format("{} cannot be written. Give another --svg.", printable_line(path.native())));
}

// A wrong path shows now, and not hours from now. Nothing but an earlier picture is ever replaced.
void require_place(const std::filesystem::path& svg, const std::optional<std::filesystem::path>& output) {
  save(svg, "", std::ios::app);
  std::string start;
  std::ifstream(svg) >> std::setw(5) >> start;
  std::error_code missing;
  if ((start.empty() || start == "<svg") && !(output && std::filesystem::equivalent(svg, *output, missing)))
    return;
  throw std::invalid_argument(
      fmt::format("{} is not for a picture to replace. Give another --svg.", printable_line(svg.native())));
}

}  // namespace

void run(const EvalCommand& command, Console& console) {
  for (const std::string& task : command.tasks) {
    if (task != kPerplexityTask && task != kAgreementTask) continue;
    if (command.tasks.size() > 1)
      throw std::invalid_argument(fmt::format("{} has no place in a grid. Give that task alone.", task));
    return task == kPerplexityTask ? run_perplexity(command, console) : run_agreement(command, console);
  }
  if (command.svg) require_place(*command.svg, command.output);
  std::vector<GridRow> rows;
  const auto on_row = [&](const GridRow& row) {
    rows.push_back(row);
    print(command.json ? to_json(row).line() : (rows.size() == 1 ? markdown_head() : "") + to_markdown(row));
    if (command.svg) save(*command.svg, to_svg(rows));
  };
  if (std::ranges::count(command.tasks, kQuestionsTask) > 0) {
    run_questions(command, console, on_row);
  } else if (const auto task = std::ranges::find_if(command.tasks, find_benchmark);
             task != command.tasks.end()) {
    run_benchmark(command, *find_benchmark(*task), console, on_row);
  } else {
    run_generated(command, console, on_row);
  }
}

}  // namespace longreach::tools
