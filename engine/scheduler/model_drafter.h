#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/context.h"
#include "engine/scheduler/speculation.h"

namespace longreach {

class DraftEngine;

// Drafts with an engine's draft model, for one answer at a time: a change of answer costs a prefill. It rests
// while its drafts fail. The engine must have a draft model, and outlive it.
class ModelDrafter {
 public:
  explicit ModelDrafter(const Engine& engine);

  // As much of a draft as is worth its cost.
  Draft draft(const PromptLookup& answer, std::int64_t most, const DraftCosts& costs);

 private:
  std::vector<Token> tokens_of(const PromptLookup& answer) const;
  void learn(std::span<const Token> tokens);

  DraftEngine& engine_;
  std::int64_t vocabulary_;  // That both models have.
  double step_cost_;         // In passes of the larger.
  std::optional<Context> context_;
  std::vector<Token> held_;  // By the context.
  Draft last_;               // It followed those, and has the chances that its model's odds alone gave.
  // Of late, the tokens that held and those that should have.
  double hits_ = 0;
  double expected_ = 0;
};

}  // namespace longreach
