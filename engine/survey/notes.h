#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/model_parts.h"

namespace longreach {

// What the model says of one short prompt.
struct Note {
  std::string text;
  bool cut = false;  // By the limit on its length. One that is caught in a loop is stopped, and is not cut.
};

// Answers `count` prompts, each in a dense context of its own, and as many at a time as the engine's batch.
// They are asked for in order.
std::vector<Note> take_notes(Engine& engine, const Model::Parts& model, const SamplingOptions& sampling,
                             std::size_t count, const std::function<std::vector<Token>(std::size_t)>& prompt,
                             const Observer& observer);

}  // namespace longreach
