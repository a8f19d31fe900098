#pragma once

#include <cstdint>
#include <string_view>

#include "engine/answerer.h"

// How a message of a conversation becomes a question on its transcript.
namespace longreach {

struct SplitMessage {
  std::string_view pasted;  // Empty, unless the message is long.
  std::string_view question;
};

// The question of a long message is its last paragraph, or else a first one that asks or introduces.
SplitMessage split_message(std::string_view message);

// Whether a question leans on the one before it, as "and when was that?" does. It goes by English words.
bool is_follow_up(std::string_view question);

// Chooses the recent turns, of up to `recent_tokens`, what else may be a source, and the words to search for.
Inquiry inquire(const Transcript& transcript, std::string_view question, std::int64_t recent_tokens);

}  // namespace longreach
