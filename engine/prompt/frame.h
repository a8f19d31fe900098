#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "models/text/chat_template.h"

// What a model's template puts around messages. A prompt is put together from these parts, so that it only
// ever grows, even under a template that renders old turns anew. Failures are models::ModelError.
namespace longreach {

using Segments = std::vector<models::Segment>;

// Around the text of a user's first message, when an answer is to follow.
struct Frame {
  Segments opening;
  Segments closing;
};

Frame frame_of(const models::ChatTemplate& chat, const std::optional<std::string>& system, std::time_t now);

// Between the messages of turns that are over.
struct Joints {
  Segments to_answer;
  Segments to_user;
};

Joints joints_of(const models::ChatTemplate& chat);

}  // namespace longreach
