#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tools/console.h"

namespace longreach::tools {

// Real text to fill a context with: `file`, or else the system's licences. Throws as InputReader does.
std::string read_sample_text(const std::optional<std::string>& file, std::optional<std::int64_t> ram_bytes,
                             Console& console);

void note_if_repeated(std::int64_t text_tokens, std::int64_t wanted_tokens, Console& console);

}  // namespace longreach::tools
