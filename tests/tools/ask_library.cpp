// ask_library MODEL FILE TRAINED_LENGTH MAX_TOKENS QUESTION
//
// Puts a question through the public header alone: to a Reader, a Conversation and a Service. Each prints its
// answer, whether that is doubtful, and its passages, with a zero byte after each and then one more.

#include <fstream>
#include <iostream>
#include <iterator>

#include "engine/include/longreach.h"

namespace {

using namespace longreach;

template <class Sources>
void print(const std::string& answer, bool doubtful, const Sources& sources) {
  std::cout << answer << '\0' << doubtful << '\0';
  for (const auto& source : sources) std::cout << source.text << '\0';
  std::cout << '\0';
}

void ignore(std::string_view /*piece*/) {}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv, argv + argc);
  const Model model(arguments.at(1));
  std::ifstream file(arguments.at(2));
  const std::string text(std::istreambuf_iterator<char>(file), {});
  const std::string& question = arguments.at(5);
  const EngineOptions options{.store = default_store(),
                              .attention = {.trained_length = std::stoll(arguments[3])}};
  const ReaderOptions reader{.sampling = {.max_tokens = std::stoll(arguments[4])}};
  {
    Corpus corpus(model, {{"text", text}}, reader);
    EngineOptions planned = options;
    planned.kept_tokens = corpus.tokens();
    const std::int64_t tokens = corpus.plan_questions({&question, 1}, 1, planned);
    Engine engine(model, planned, tokens);
    const Answer answer = Reader(engine, corpus).ask(question, ignore);
    print(answer.text, answer.doubtful, answer.sources);
  }
  {
    Conversation conversation(model, {options, reader});
    conversation.load({{"text", text}});
    const Answer answer = conversation.ask(question, false, ignore);
    print(answer.text, answer.doubtful, answer.sources);
  }
  Service service(model, {.engine = options, .context_limit = 16 << 10});
  Ticket ticket = service.submit({{Chat{{{"user", text + "\n" + question}}}, reader.sampling.max_tokens}});
  for (std::string answer; !ticket.done(); service.work({})) {
    for (const Update& update : ticket.wait({})) {
      answer += update.text;
      if (update.finish) print(answer, update.doubtful, update.sources.value());
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
