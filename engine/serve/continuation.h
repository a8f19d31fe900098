#pragma once

#include <ctime>

#include "engine/prompt/frame.h"

namespace longreach::serve {

// As render_prompt(). If `continued`, the prompt ends within the last message, as with transformers'
// continue_final_message. Throws models::ModelError.
Segments render_chat(const models::ChatTemplate& layout, const models::Chat& chat, bool continued,
                     std::time_t now);

}  // namespace longreach::serve
