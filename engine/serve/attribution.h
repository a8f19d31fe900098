#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/prompt/frame.h"
#include "engine/search/sentences.h"

namespace longreach::serve {

// A stretch of a rendered prompt that the template did not write.
struct Contribution {
  Extent extent;                       // Trimmed, and not empty.
  std::optional<std::size_t> message;  // None for the tools, and the like.
};

// Traces each to its message, in order. Where the template has changed a message, as by quoting it, that is
// a guess by its size.
std::vector<Contribution> attribute(const Segments& rendered, std::span<const models::Message> messages);

}  // namespace longreach::serve
