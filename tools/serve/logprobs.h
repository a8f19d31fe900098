#pragma once

#include <cstdint>
#include <span>

#include "engine/service.h"
#include "tools/serve/json_stream.h"

// Scored tokens, in the two forms that OpenAI has for them.
namespace longreach::tools {

// One that is not UTF-8 is spelled as in bytes:\xf0\x9f.
std::string token_text(const Service& service, Token token);

void write_chat_logprobs(const Sink& sink, const Service& service, std::span<const ScoredToken> tokens);
// `offset` counts the characters of the choice's text so far, and is moved past these tokens.
void write_completion_logprobs(const Sink& sink, const Service& service, std::span<const ScoredToken> tokens,
                               std::int64_t& offset);

}  // namespace longreach::tools
