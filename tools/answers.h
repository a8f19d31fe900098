#pragma once

#include <functional>
#include <string>

#include "engine/reader.h"
#include "tools/console.h"
#include "tools/json.h"

namespace longreach::tools {

// Puts an answer on standard output: as text while it is made, or as one line of JSON after. Beside
// text, reasoning goes to standard error.
struct AnswerPrinter {
  using Ask = std::function<Answer(const OnText&, const Observer&)>;

  Console& console;
  bool json = false;
  std::function<const Engine*()> engine;  // Before an answer there may be none.
  double ingest_seconds = 0;

  Answer print(const std::string& question, const Observer& observer, const Ask& ask) const;
};

Json heat_as_json(std::span<const float> heat);
Json coverage_as_json(const std::optional<Coverage>& coverage);
Json sources_as_json(const Answer& answer);
// What --json says of an answer itself, without the times and the tiers.
Json::Members answer_as_members(const std::string& question, const Answer& answer);

// Says on standard error what there is to know of an answer: that it is doubtful, spread thin or cut.
void remark_on(const Answer& answer, Console& console);

}  // namespace longreach::tools
