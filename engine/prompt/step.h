#pragma once

#include <vector>

#include "engine/reader.h"
#include "engine/store.h"

namespace longreach {

// One addition to a prompt.
struct Step {
  enum class Kind {
    kLoad,    // Documents that were given together.
    kFollow,  // A stretch of a file that is growing.
    kPaste,   // The bulk of a long message.
    kTurn,    // A question and its answer.
  };

  Kind kind = Kind::kLoad;
  std::vector<Document> texts;
};

// Steps as the store keeps them: docs/store-format.md has the roles.
std::vector<InputPart> to_parts(std::vector<Step> steps, bool after_load = false);
// The way back, on which a document gets its path for a name. A system prompt is passed over. Throws
// std::runtime_error for parts that no steps give.
std::vector<Step> to_steps(std::vector<InputPart> parts);

inline constexpr const char* kSystemRole = "system";

}  // namespace longreach
