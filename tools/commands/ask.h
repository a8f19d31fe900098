#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tools/commands.h"

namespace longreach::tools {

// Questions whose documents have been read.
struct Batch {
  const Engine& engine;
  Answers answers;
  Observer observer;  // For those.
  double ingest_seconds = 0;
};

// The work of `ask` between its files and its output: plans an engine for just these documents and questions,
// reads the documents, and has `use` take the answers. `observe` makes an observer, for an engine or for
// none.
void answer_batch(const AskCommand& command, const Model& model, std::vector<Document> documents,
                  const std::vector<std::string>& questions, Console& console,
                  const std::function<Observer(const Engine*)>& observe,
                  const std::function<void(Batch&)>& use);

}  // namespace longreach::tools
