#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <iterator>

#include "tools/commands.h"
#include "tools/eval/haystack.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/quantity.h"
#include "tools/sample_text.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// Follows a run, for its peaks and for the speed of each tenth of its ingest.
struct Watch {
  void look(const Engine& engine) {
    const TierUse now = engine.tier_use();
    peak.gpu_bytes = std::max(peak.gpu_bytes, now.gpu_bytes);
    peak.ram_bytes = std::max(peak.ram_bytes, now.ram_bytes);
    peak.disk_bytes = std::max(peak.disk_bytes, now.disk_bytes);
    std::ifstream maps("/proc/self/maps");
    mappings = std::max<std::int64_t>(mappings, std::count(std::istreambuf_iterator<char>(maps), {}, '\n'));
  }

  void ingested(const Progress& progress) {
    if (progress.done == progress.total || progress.done * 10 >= progress.total * (std::ssize(rates) + 1)) {
      const double now = clock.seconds();
      if (progress.done > last_done)
        rates.push_back(static_cast<double>(progress.done - last_done) / (now - last_seconds));
      last_done = progress.done;
      last_seconds = now;
    }
  }

  TierUse peak;
  std::int64_t mappings = 0;
  Stopwatch clock;
  std::vector<double> rates;
  std::int64_t last_done = 0;
  double last_seconds = 0;
};

struct Result {
  std::int64_t context_tokens = 0;
  std::int64_t asked = 0;
  std::int64_t correct = 0;
  double ingest_seconds = 0;
  double answer_seconds = 0;  // In all.
};

void print_json(const Result& result, const Watch& watch, const Engine& engine) {
  print(
      Json::object({{"context_tokens", result.context_tokens},
                    {"asked", result.asked},
                    {"correct", result.correct},
                    {"ingest_seconds", result.ingest_seconds},
                    {"ingest_rates", Json::array(std::vector<Json>(watch.rates.begin(), watch.rates.end()))},
                    {"answer_seconds", result.answer_seconds},
                    {"peak_rss_bytes", peak_resident_bytes()},
                    {"peak_mappings", watch.mappings},
                    {"gpu_cache_bytes", watch.peak.gpu_bytes},
                    {"ram_cache_bytes", watch.peak.ram_bytes},
                    {"disk_bytes", watch.peak.disk_bytes},
                    {"backend", engine.describe()},
                    {"kv", engine.kv_type()}})
          .line());
}

void print_summary(const Result& result, const Watch& watch) {
  print(fmt::format("\n{} of {} right, in {} tokens.\n", result.correct, result.asked,
                    format_count(result.context_tokens)));
  print(fmt::format("Ingest took {}. Tokens a second, by tenths: {:.0f}\n",
                    format_duration(result.ingest_seconds), fmt::join(watch.rates, " ")));
  print(fmt::format("An answer took {:.1f} s.\n", result.answer_seconds / static_cast<double>(result.asked)));
  print(fmt::format(
      "At their peaks: {}{} of cache in RAM, {} on disk, {} resident, {} mappings.\n",
      watch.peak.gpu_bytes > 0 ? format_size(watch.peak.gpu_bytes) + " of cache on the GPU, " : "",
      format_size(watch.peak.ram_bytes), format_size(watch.peak.disk_bytes),
      format_size(peak_resident_bytes()), watch.mappings));
}

// The prose goes once the haystack is made, so that it takes none of the plan's RAM.
std::string haystack_of(const StressCommand& command, const Puzzle& puzzle, const Model& model,
                        Console& console) {
  const std::string prose = read_sample_text(command.text_file, command.engine.ram_bytes, console);
  const CountTokens count = counter_of(model);
  require_room(puzzle, command.length, count, "--length");
  note_if_repeated(count(prose), command.length, console);
  return make_haystack(puzzle, prose, command.length, count);
}

}  // namespace

void run(const StressCommand& command, Console& console) {
  Puzzle puzzle = make_puzzle("single", command.seed, 0, command.facts);
  std::ranges::sort(puzzle.probes, {}, &Probe::depth);
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  const Corpus corpus(model, {{"stress", haystack_of(command, puzzle, model, console)}}, command.reader);
  std::int64_t needed = 0;
  for (const Probe& probe : puzzle.probes) needed = std::max(needed, corpus.tokens_needed(probe.question));
  EngineOptions options = command.engine;
  load_encoders(options, meter.observer());
  Engine engine(model, options, needed, meter.observer());
  announce_device(console, engine);
  announce_ingest(console, corpus.tokens(), 0, engine.tier_use().disk_capacity, command.engine);

  Watch watch;
  Observer observer = meter.observer(&engine);
  observer.progress = [&, show = observer.progress](const Progress& progress) {
    show(progress);
    if (progress.stage != Stage::kIngest) return;
    watch.look(engine);
    watch.ingested(progress);
  };
  Reader reader(engine, corpus, observer);
  Result result{.context_tokens = corpus.tokens(),
                .asked = std::ssize(puzzle.probes),
                .ingest_seconds = watch.clock.seconds()};
  console.clear_status();
  for (const Probe& probe : puzzle.probes) {
    const Answer answer = reader.ask(
        probe.question, [](std::string_view) {}, observer);
    watch.look(engine);
    const bool right = score(answer.text, probe.answers) == 1;
    result.correct += right ? 1 : 0;
    if (command.json) continue;
    print(fmt::format("{:3.0f}%  {}  {}  {}\n", 100 * *probe.depth, right ? "right" : "WRONG",
                      probe.answers.front(), fit(printable_line(answer.text), 80)));
  }
  result.answer_seconds = watch.clock.seconds() - result.ingest_seconds;
  command.json ? print_json(result, watch, engine) : print_summary(result, watch);
}

}  // namespace longreach::tools
