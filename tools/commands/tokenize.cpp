#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "tools/commands.h"
#include "tools/documents/input.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"

namespace longreach::tools {
namespace {

// As items of a JSON array, and in batches, since as text they can take more RAM than all else together.
void print_ids(std::span<const Token> tokens, bool opens_array) {
  constexpr std::size_t kIdsAtOnce = 1 << 14;
  for (std::size_t at = 0; at < tokens.size(); at += kIdsAtOnce) {
    print(fmt::format("{}{}", opens_array && at == 0 ? "" : ", ",
                      fmt::join(tokens.subspan(at, std::min(kIdsAtOnce, tokens.size() - at)), ", ")));
  }
}

}  // namespace

void run(const TokenizeCommand& command, Console& console) {
  InputReader input(console, {}, command.input);
  const std::vector<Document> documents = input.read_documents(command.file);
  ProgressMeter meter(console);
  const ModelTokenizer tokenizer(command.model, meter.observer());
  console.clear_status();

  std::int64_t total = 0;
  if (command.ids && !command.json) print("[");
  for (const Document& document : documents) {
    const std::vector<Token> tokens = tokenizer.tokenize(document.text);
    if (command.json) {
      print(fmt::format(R"({{"file": {}, "tokens": {}{})", Json(document.name).text(), tokens.size(),
                        command.ids ? R"(, "ids": [)" : ""));
    }
    if (command.ids) print_ids(tokens, command.json || total == 0);
    if (command.json) print(command.ids ? "]}\n" : "}\n");
    total += std::ssize(tokens);
  }
  if (!command.json) print(command.ids ? "]\n" : fmt::format("{}\n", total));
}

}  // namespace longreach::tools
