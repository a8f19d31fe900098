#include "engine/serve/continuation.h"

#include "models/error.h"

namespace longreach::serve {

Segments render_chat(const models::ChatTemplate& layout, const models::Chat& chat, bool continued,
                     std::time_t now) {
  if (!continued) return render_prompt(layout, chat, now);
  // No filter changes letters. The space shows whether the template trims a message.
  const std::string mark = "LONGREACHCONTINUESHERE";
  models::Chat marked = chat;
  marked.messages.back().content += mark + " ";
  for (Segments segments = render_prompt(layout, marked, now); !segments.empty(); segments.pop_back()) {
    std::string& text = segments.back().text;
    const std::size_t at = text.rfind(mark);
    if (at == std::string::npos) continue;
    const bool trims = text[at + mark.size()] != ' ';
    text.resize(at);
    if (trims) text.resize(text.find_last_not_of(" \t\r\n") + 1);
    return segments;
  }
  throw models::ModelError(
      "The model's chat template leaves out the last message, so it cannot be continued.\n"
      "Set continue_final_message to false.");
}

}  // namespace longreach::serve
