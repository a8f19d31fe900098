#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/model_parts.h"
#include "engine/service.h"

namespace longreach::serve {

// What stays of a long conversation when it is reread: the system messages, the tools, the last user's
// message, and the latest turns before and after it.
struct Abridgement {
  enum class Fate : std::uint8_t { kDropped, kWhole, kShortened };

  Chat chat;
  std::size_t asking = 0;   // The last user's message, in `chat`.
  std::vector<Fate> fates;  // Of each message of the original.
};

// Whether a message is too long to be reread whole by a model of this trained length.
bool is_bulky(const Message& message, std::int64_t trained_length);

// Nothing, if no message is a user's.
std::optional<Abridgement> abridge(const Model::Parts& model, const Chat& chat, std::int64_t trained_length);

}  // namespace longreach::serve
