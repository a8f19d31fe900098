#include "engine/grammar/instruction.h"

#include "engine/grammar.h"

namespace longreach {

Segments instructed(Segments prompt, const SamplingOptions& sampling) {
  if (!sampling.grammar || sampling.grammar->instruction().empty()) return prompt;
  auto end = prompt.end();
  while (end != prompt.begin() && std::prev(end)->markup) --end;
  prompt.insert(end, {kBreak + sampling.grammar->instruction()});
  return prompt;
}

void instruct(Query& query, const SamplingOptions& sampling) {
  if (!sampling.grammar) return;
  query.frame.closing = instructed(std::move(query.frame.closing), sampling);
  query.layout = [plain = std::move(query.layout), sampling](const PassageText& passages) {
    return instructed(plain(passages), sampling);
  };
}

}  // namespace longreach
