#pragma once

#include <cstdint>

#include "engine/engine.h"
#include "engine/runtime.h"

namespace longreach {

// The engine of EngineOptions::draft_model. It is made before the one that it drafts for, on the same
// runtime, and has room for one context and a copy of it.
class DraftEngine {
 public:
  // Throws as an Engine does, and std::invalid_argument for a model with another tokenizer.
  DraftEngine(const Model& target, const EngineOptions& options, const Observer& observer);

  // The options, for the engine that it drafts for.
  EngineOptions beside(EngineOptions options);
  Engine& engine() { return engine_; }
  // The most of a context.
  std::int64_t tokens() const { return tokens_; }

 private:
  Runtime runtime_;
  Model model_;
  std::int64_t tokens_;
  Engine engine_;
};

}  // namespace longreach
