#include <fmt/core.h>

#include "tools/commands.h"
#include "tools/input.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"

namespace longreach::tools {

void run(const TokenizeCommand& command, Console& console) {
  const Document document = InputReader(console).read(command.file);
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  console.clear_status();

  const std::vector<Token> tokens = model.tokenize(document.text);
  const std::int64_t count = std::ssize(tokens);
  if (!command.json) {
    print(command.ids ? Json::array(tokens).line() : fmt::format("{}\n", count));
  } else if (command.ids) {
    print(Json::object({{"file", document.name}, {"tokens", count}, {"ids", Json::array(tokens)}}).line());
  } else {
    print(Json::object({{"file", document.name}, {"tokens", count}}).line());
  }
}

}  // namespace longreach::tools
