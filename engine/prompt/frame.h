#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "engine/model_parts.h"

// What a model's template puts around messages. A prompt is put together from these parts, so that it only
// ever grows, even under a template that renders old turns anew. Failures are models::ModelError.
namespace longreach {

using Segments = std::vector<models::Segment>;

// Some templates print the date. Today's, on the first page, would make every stored page useless tomorrow.
// So a long context has 1 January 2025, at an hour when that is the date in nearly every time zone.
inline constexpr std::time_t kFixedDate = 1'735'729'200;

// A whole prompt, up to where the answer begins.
Segments render_prompt(const models::ChatTemplate& chat, const models::Chat& messages, std::time_t now);

// Around the text of a user's first message, when an answer is to follow.
struct Frame {
  Segments opening;
  Segments closing;
};

Frame frame_of(const models::ChatTemplate& chat, const std::optional<std::string>& system, std::time_t now);

// The end of a prompt. The user wrote the tokens from `first` up to `end`.
struct Question {
  std::vector<models::Token> tokens;
  std::int64_t first = 0;
  std::int64_t end = 0;
};

Question frame_question(const Model::Parts& model, Frame frame, std::string_view text);

// What says the system prompt again, between two stretches of a user's text: a turn of its own if the
// template allows that, and else a paragraph.
Segments reminder_of(const models::ChatTemplate& chat, const std::string& system);

// Between the messages of turns that are over.
struct Joints {
  Segments to_answer;
  Segments to_user;
};

Joints joints_of(const models::ChatTemplate& chat);

}  // namespace longreach
