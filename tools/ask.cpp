#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "tools/commands.h"
#include "tools/input.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/questions.h"
#include "tools/sources.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr int kWidestSource = 160;

std::vector<std::string> gather_questions(const AskCommand& command, InputReader& input) {
  std::vector<std::string> questions = command.questions;
  if (command.questions_file) {
    for (std::string& question : parse_questions(input.read(*command.questions_file))) {
      questions.push_back(std::move(question));
    }
  }
  if (questions.empty())
    throw std::invalid_argument("there is no question. Add -q \"QUESTION\" or --questions FILE.");
  return questions;
}

std::int64_t tokens_needed(const Corpus& corpus, const std::vector<std::string>& questions) {
  std::int64_t most = 0;
  for (const std::string& question : questions) most = std::max(most, corpus.tokens_needed(question));
  return most;
}

Json to_json(const std::vector<Source>& sources) {
  std::vector<Json> items;
  items.reserve(sources.size());
  for (const Source& source : sources) {
    items.push_back(Json::object({{"file", source.file},
                                  {"line", source.line},
                                  {"last_line", source.last_line},
                                  {"page", nullptr},
                                  {"text", source.text}}));
  }
  return Json::array(items);
}

// Puts questions to a reader, and prints what comes back.
struct Interview {
  const Engine& engine;
  Reader& reader;
  const Observer& observer;
  Console& console;
  double ingest_seconds;

  Answer ask(const std::string& question, const std::function<void(std::string_view)>& on_text) const {
    console.set_status("Answering...");
    // Once the answer has begun, the status line of a repair would overwrite it.
    Observer answering = observer;
    const auto on_piece = [&](std::string_view piece) {
      answering.progress = [](const Progress&) { check_interrupt(); };
      on_text(piece);
    };
    Answer answer = reader.ask(question, on_piece, answering);
    console.clear_status();
    return answer;
  }

  Answer answer_as_text(const std::string& question) const {
    bool line_open = false;
    Answer answer = ask(question, [&](std::string_view piece) {
      console.clear_status();
      print(printable(piece));
      if (!piece.empty()) line_open = !piece.ends_with('\n');
    });
    if (line_open || answer.text.empty()) print("\n");
    if (!answer.sources.empty()) {
      const int width = terminal_width(STDOUT_FILENO);
      print("\n");
      print(describe_sources(question, answer, width > 0 ? std::min(width, kWidestSource) : kWidestSource));
    }
    return answer;
  }

  Answer answer_as_json(const std::string& question) const {
    const TierUse before = engine.tier_use();
    const Stopwatch answering;
    Answer answer = ask(question, [](std::string_view) {});
    const TierUse tiers = engine.tier_use();
    print(Json::object({{"question", question},
                        {"answer", answer.text},
                        {"complete", answer.complete},
                        {"sources", to_json(answer.sources)},
                        {"support", answer.support},
                        {"doubtful", answer.doubtful},
                        {"context_tokens", answer.context_tokens},
                        {"cached_tokens", answer.cached_tokens},
                        {"generated_tokens", answer.generated_tokens},
                        {"ingest_seconds", ingest_seconds},
                        {"answer_seconds", answering.seconds()},
                        {"disk_bytes", tiers.disk_bytes},
                        {"disk_read_bytes", tiers.disk_read_bytes - before.disk_read_bytes},
                        {"uploaded_bytes", tiers.uploaded_bytes - before.uploaded_bytes},
                        {"backend", engine.describe()},
                        {"kv", engine.kv_type()},
                        {"peak_rss_bytes", peak_resident_bytes()}})
              .line());
    return answer;
  }
};

}  // namespace

void run(const AskCommand& command, Console& console) {
  InputReader input(console, command.engine.ram_bytes);
  const std::vector<std::string> questions = gather_questions(command, input);
  std::vector<Document> documents;
  documents.reserve(command.files.size());
  for (const std::string& file : command.files) documents.push_back(input.read(file));

  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  if (documents.empty() && input.stdin_left_unread()) {
    console.warn("standard input is not read. To ask about it, give '-' as the file.");
  }
  console.set_status("Tokenizing...");
  const Corpus corpus(model, std::move(documents), command.reader);
  EngineOptions options = command.engine;
  options.kept_tokens = command.no_store ? 0 : corpus.tokens();
  options.one_search = questions.size() == 1 && command.reader.reread != 0;
  Engine engine(model, options, tokens_needed(corpus, questions), meter.observer());
  announce_device(console, engine);

  // The first report of the ingest shows how much of it the store has spared.
  Observer observer = meter.observer(&engine);
  observer.progress = [&, show = observer.progress, announced = false](const Progress& progress) mutable {
    if (progress.stage == Stage::kIngest && !std::exchange(announced, true))
      announce_ingest(console, progress.total, progress.done, engine, options.store);
    show(progress);
  };
  const Stopwatch ingesting;
  Reader reader(engine, corpus, observer);
  const Interview interview{engine, reader, observer, console, ingesting.seconds()};
  console.debug(fmt::format("read {} tokens in {:.1f} s", corpus.tokens(), interview.ingest_seconds));
  console.clear_status();

  for (const std::string& question : questions) {
    if (!command.json && questions.size() > 1) {
      print(fmt::format("{}## {}\n", &question == &questions.front() ? "" : "\n", printable(question)));
    }
    const Answer answer =
        command.json ? interview.answer_as_json(question) : interview.answer_as_text(question);
    if (answer.doubtful) {
      console.warn(
          "the passages that were read do not seem to hold an answer. Check them, or ask in the text's own "
          "words.");
    }
    if (!answer.complete) {
      const bool own_limit = answer.generated_tokens == command.reader.sampling.max_tokens;
      const bool context_full =
          answer.context_tokens + answer.generated_tokens == command.reader.context_limit;
      console.note(fmt::format("The answer was cut at {} tokens. {}", answer.generated_tokens,
                               own_limit      ? "Raise --max-tokens for more."
                               : context_full ? "The context is at its limit."
                                              : "None can be longer."));
    }
  }
}

}  // namespace longreach::tools
