#include "tools/commands/ask.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <utility>

#include "tools/answers.h"
#include "tools/documents/input.h"
#include "tools/json_schema.h"
#include "tools/lazy_model.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/quantity.h"
#include "tools/questions.h"
#include "tools/sources.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// A longer question may lie on more than two pages, and each of them scans the sketches.
constexpr std::int64_t kShortQuestionTokens = 256;
// The plan counts tokens, but these go by bytes, of which a token may have hundreds. The copies of a text on
// its way to the store:
constexpr std::int64_t kStoredCopies = 3;
// A question's tokens, terms and prompts.
constexpr std::int64_t kRamPerQuestionByte = 128;

constexpr std::int64_t kUsualBatch = 8;
constexpr std::size_t kShownSources = 3;

std::vector<std::string> gather_questions(const AskCommand& command, InputReader& input) {
  std::vector<std::string> questions;
  if (command.questions_file) questions = parse_questions(input.read(*command.questions_file));
  questions.insert(questions.begin(), command.questions.begin(), command.questions.end());
  if (questions.empty())
    throw std::invalid_argument("there is no question. Add -q \"QUESTION\" or --questions FILE.");
  return questions;
}

// The bytes of the longest few.
std::int64_t longest_together(const std::vector<std::string>& questions, std::int64_t count) {
  std::vector<std::int64_t> longest(count);
  std::ranges::partial_sort_copy(questions | std::views::transform(std::ranges::ssize), longest,
                                 std::greater());
  return std::reduce(longest.begin(), longest.end());
}

void print_answers(const AskCommand& command, const std::vector<std::string>& questions, Batch& batch,
                   Console& console) {
  const AnswerPrinter printer{console, command.json, [&] { return &batch.engine; }, batch.ingest_seconds};
  // Under a schema, standard output has only JSON.
  const bool bare = command.json_schema_file.has_value();
  const auto annotate = [&](const std::string& text) {
    bare ? console.note(trimmed(text)) : print("\n" + text);
  };
  std::int64_t cut = 0;
  for (const std::string& question : questions) {
    if (!command.json && !bare && questions.size() > 1)
      print(fmt::format("{}## {}\n", &question == &questions.front() ? "" : "\n", printable(question)));
    const Answer answer =
        printer.print(question, batch.observer, std::bind_front(&Answers::next, &batch.answers));
    if (!command.json && !answer.sources.empty())
      annotate(describe_sources(question, answer, source_width(), kShownSources));
    if (!command.json && answer.coverage) annotate(describe_coverage(answer));
    remark_on(answer, console);
    cut += answer.complete ? 0 : 1;
  }
  if (bare && cut > 0) throw cut_json(cut);
}

}  // namespace

void answer_batch(const AskCommand& command, const Model& model, std::vector<Document> documents,
                  const std::vector<std::string>& questions, Console& console,
                  const std::function<Observer(const Engine*)>& observe,
                  const std::function<void(Batch&)>& use) {
  console.set_status("Tokenizing...");
  std::int64_t text_bytes = 0;
  for (const Document& document : documents) text_bytes += std::ssize(document.text);
  Corpus corpus(model, std::move(documents), command.reader);
  EngineOptions options = command.engine;
  corpus.plan_images(options);
  options.kept_tokens = command.no_store ? 0 : corpus.tokens();
  const std::int64_t tokens =
      corpus.plan_questions(questions, command.batch.value_or(kUsualBatch), options, observe(nullptr));
  options.later_ram_bytes += (corpus.searched() ? kStoredCopies * text_bytes : 0) +
                             kRamPerQuestionByte * longest_together(questions, options.batch);
  options.one_search = questions.size() == 1 && command.reader.reread != 0 &&
                       corpus.question_tokens(questions.front()) <= kShortQuestionTokens;
  Engine engine(model, options, tokens, observe(nullptr));
  announce_device(console, engine);
  Observer observer = observe(nullptr);
  if (corpus.searched()) {
    announce_mode(console, corpus.mode(), corpus.tokens());
    observer = observe(&engine);
  }
  const Stopwatch ingesting;
  Reader reader(engine, corpus,
                announcing_ingest(observer, console, engine.tier_use().disk_capacity, options));
  const double seconds = ingesting.seconds();
  console.debug(fmt::format("read {} tokens in {:.1f} s", corpus.tokens(), seconds));
  console.clear_status();
  Batch batch{engine, reader.ask_all(questions), std::move(observer), seconds};
  use(batch);
}

void run(const AskCommand& command, Console& console) {
  ProgressMeter meter(console);
  LazyModel lazy(command.model, meter.observer());
  InputReader input(console, command.engine.ram_bytes, command.input);
  input.take_images([&]() -> const Model& { return lazy.get(); });
  const std::vector<std::string> questions = gather_questions(command, input);
  const JsonSchemaFile schema(command.json_schema_file, input);
  std::vector<Document> documents;
  for (const std::string& file : command.files)
    std::ranges::move(input.read_documents(file), std::back_inserter(documents));

  const Model& model = lazy.get();
  if (documents.empty() && input.stdin_left_unread()) {
    console.warn("standard input is not read. To ask about it, give '-' as the file.");
  }
  AskCommand settled = command;
  schema.apply(model, settled.reader, settled.engine);
  answer_batch(settled, model, std::move(documents), questions, console,
               std::bind_front(&ProgressMeter::observer, &meter),
               [&](Batch& batch) { print_answers(command, questions, batch, console); });
}

}  // namespace longreach::tools
