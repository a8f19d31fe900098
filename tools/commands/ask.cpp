#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <ranges>
#include <stdexcept>
#include <utility>

#include "engine/survey.h"
#include "tools/answers.h"
#include "tools/commands.h"
#include "tools/documents/input.h"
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
// The search has about 600 bytes of records for each distinct word of a question.
constexpr std::int64_t kRamPerQuestionByte = 128;

constexpr std::int64_t kUsualBatch = 8;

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

std::string describe(const Coverage& coverage) {
  std::string text = fmt::format("Went through all {} tokens in {}, of which {} had something to say.",
                                 format_count(coverage.tokens), format_counted(coverage.sections, "section"),
                                 format_count(coverage.contributing));
  if (coverage.cut > 0)
    text += fmt::format(
        "\nThe notes on {} of them were cut at {} tokens. A smaller --reread makes shorter sections.",
        coverage.cut, coverage.section_limit);
  if (coverage.routine_tokens > 0) {
    text += fmt::format(
        "\nOf those tokens, {} were passed over as routine. To have such lines listed, use one of their "
        "words in the question.",
        format_count(coverage.routine_tokens));
  }
  return text + '\n';
}

using Ask = std::function<Answer(const std::string&, const OnText&, const Observer&)>;

void answer_each(const AskCommand& command, const std::vector<std::string>& questions,
                 const AnswerPrinter& printer, const Observer& observer, const Ask& ask) {
  for (const std::string& question : questions) {
    if (!command.json && questions.size() > 1) {
      print(fmt::format("{}## {}\n", &question == &questions.front() ? "" : "\n", printable(question)));
    }
    const Answer answer = printer.print(question, observer, std::bind_front(ask, question));
    if (!command.json && !answer.sources.empty())
      print("\n" + describe_sources(question, answer, source_width()));
    if (!command.json && answer.coverage) print("\n" + describe(*answer.coverage));
    remark_on(answer, printer.console);
  }
}

}  // namespace

void run(const AskCommand& command, Console& console) {
  ProgressMeter meter(console);
  LazyModel lazy(command.model, meter.observer());
  InputReader input(console, command.engine.ram_bytes, command.encoding);
  input.filter_folders(command.filter);
  input.take_images([&] { return lazy.get().sees(); });
  const std::vector<std::string> questions = gather_questions(command, input);
  std::vector<Document> documents;
  for (const std::string& file : command.files)
    std::ranges::move(input.read_documents(file), std::back_inserter(documents));

  const Model& model = lazy.get();
  if (documents.empty() && input.stdin_left_unread()) {
    console.warn("standard input is not read. To ask about it, give '-' as the file.");
  }
  console.set_status("Tokenizing...");
  std::int64_t text_bytes = 0;
  for (const Document& document : documents) text_bytes += std::ssize(document.text);
  const Corpus corpus(model, std::move(documents), command.reader);
  EngineOptions options = command.engine;
  corpus.plan_images(options);
  std::int64_t tokens = 0;
  if (command.whole) {
    for (const std::string& question : questions)
      tokens = std::max(tokens, plan_survey(corpus, question, options));
    options.batch = std::min(options.batch, command.batch.value_or(options.batch));
  } else {
    tokens = corpus.plan_questions(questions, command.batch.value_or(kUsualBatch), options);
  }
  options.kept_tokens = command.no_store || command.whole ? 0 : corpus.tokens();
  options.later_ram_bytes +=
      (command.whole ? 0 : kStoredCopies * text_bytes) +
      kRamPerQuestionByte * longest_together(questions, command.whole ? 1 : options.batch);
  options.one_search = questions.size() == 1 && command.reader.reread != 0 &&
                       corpus.question_tokens(questions.front()) <= kShortQuestionTokens;
  Engine engine(model, options, tokens, meter.observer());
  announce_device(console, engine);
  AnswerPrinter printer{console, command.json, [&] { return &engine; }};
  if (command.whole) {
    return answer_each(command, questions, printer, meter.observer(),
                       std::bind_front(survey, std::ref(engine), std::cref(corpus)));
  }

  const Observer observer =
      announcing_ingest(meter.observer(&engine), console, engine.tier_use().disk_capacity, options);
  const Stopwatch ingesting;
  Reader reader(engine, corpus, observer);
  printer.ingest_seconds = ingesting.seconds();
  console.debug(fmt::format("read {} tokens in {:.1f} s", corpus.tokens(), printer.ingest_seconds));
  console.clear_status();
  Answers answers = reader.ask_all(questions);
  answer_each(command, questions, printer, observer,
              [&](const std::string& /*question*/, const OnText& on_text, const Observer& answering) {
                return answers.next(on_text, answering);
              });
}

}  // namespace longreach::tools
