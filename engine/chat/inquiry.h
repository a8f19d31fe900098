#pragma once

#include <cstdint>
#include <string_view>

#include "engine/answer/answerer.h"
#include "engine/prompt/message.h"

// How a message of a conversation becomes a question on its transcript.
namespace longreach {

std::vector<Turn> turns_of(const Transcript& transcript);

// Chooses the recent turns, of up to `recent_tokens`, what else may be a source, and the words to search for.
Inquiry inquire(const Transcript& transcript, std::string_view question, std::int64_t recent_tokens);

}  // namespace longreach
