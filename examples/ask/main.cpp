// Answers a question on a PDF, an Office file, a web page or a text: ask MODEL FILE QUESTION

#include <documents/read.h>
#include <longreach.h>

#include <fstream>
#include <iostream>
#include <iterator>

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: ask MODEL FILE QUESTION");
  std::ifstream file(argv[2]);
  if (!file) throw std::invalid_argument(std::string("cannot read ") + argv[2]);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});

  const longreach::Model model(argv[1]);
  longreach::Conversation conversation(model, {.engine = {.store = longreach::default_store()}});
  conversation.load(longreach::documents::read_document(argv[2], bytes));

  const auto print = [](std::string_view text) { std::cout << text << std::flush; };
  const longreach::Answer answer = conversation.ask(argv[3], /*hurry=*/false, print);
  std::cout << '\n';
  for (const longreach::Source& source : answer.sources)
    std::cout << source.file << ':' << source.line << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
