#include <fmt/core.h>

#include "tools/commands.h"
#include "tools/documents/input.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"

namespace longreach::tools {

void run(const TokenizeCommand& command, Console& console) {
  const std::vector<Document> documents =
      InputReader(console, {}, command.encoding).read_documents(command.file);
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  console.clear_status();

  std::vector<Token> all;
  for (const Document& document : documents) {
    const std::vector<Token> tokens = model.tokenize(document.text);
    if (!command.json) {
      all.insert(all.end(), tokens.begin(), tokens.end());
      continue;
    }
    Json::Members members{{"file", document.name}, {"tokens", std::ssize(tokens)}};
    if (command.ids) members.emplace_back("ids", Json::array(tokens));
    print(Json::object(members).line());
  }
  if (!command.json) print(command.ids ? Json::array(all).line() : fmt::format("{}\n", all.size()));
}

}  // namespace longreach::tools
