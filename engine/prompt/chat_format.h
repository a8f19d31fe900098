#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "engine/prompt/answer_form.h"
#include "engine/prompt/model_impl.h"

// What a model's template puts around messages. A prompt is put together from these parts, so that it only
// ever grows, even under a template that renders old turns anew. Failures are models::ModelError.
namespace longreach {

using Segments = std::vector<models::Segment>;

// Some templates print the date. Today's, on the first page, would make every stored page useless tomorrow.
// So a long context has 1 January 2025, at an hour when that is the date in nearly every time zone.
inline constexpr std::time_t kFixedDate = 1'735'729'200;

// Whether the template knows of blocks of reasoning.
bool reasons(const models::ChatTemplate& chat);
// Throws std::invalid_argument unless it does.
void require_reasoning(const models::ChatTemplate& chat);

// A whole prompt, up to where the answer begins. If `continued`, it ends within the last message, as with
// transformers' continue_final_message. Where the template ignores Chat::think, a block is opened or closed.
Segments render_chat(const models::ChatTemplate& layout, const models::Chat& chat, std::time_t now,
                     bool continued = false);
// The same, but as plain paragraphs for a model without a template.
Segments render_any_chat(const models::ChatTemplate& layout, const models::Chat& chat, std::time_t now,
                         bool continued = false);

bool offers_tools(const models::Chat& chat);

// Whether a prompt with this end has opened a block of reasoning.
bool opens_reasoning(ReasoningSyntax syntax, std::string_view prompt);

// Around the text of a user's first message, when an answer is to follow.
struct Frame {
  Segments opening;
  Segments closing;
};

Frame frame_of(const models::ChatTemplate& chat, const std::optional<std::string>& system, std::time_t now,
               bool think = false);

// The end of a prompt. The user wrote the tokens from `first` up to `end`.
struct Question {
  std::vector<models::Token> tokens;
  std::int64_t first = 0;
  std::int64_t end = 0;
};

Question frame_question(const Model::Impl& model, Frame frame, std::string_view text);

// Whether the template neither refuses nor drops a system message that comes after a user's.
bool takes_later_system(const models::ChatTemplate& chat);

// Between the messages of turns that are over.
struct Joints {
  Segments to_answer;
  Segments to_user;
};

Joints joints_of(const models::ChatTemplate& chat, bool think);

}  // namespace longreach
