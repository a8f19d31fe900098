#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "engine/request.h"
#include "tools/serve/attachments.h"
#include "tools/serve/json_stream.h"

namespace longreach::tools {

// An update that has sources, and the index of its prompt. That of a conversation has none.
struct Evidence {
  const Update* update;
  std::optional<std::int64_t> prompt;
};

// Adds `sources` and the fields that stand beside it, unless there is no evidence.
void write_evidence(const Sink& sink, ObjectWriter& object, std::span<const Evidence> evidence,
                    std::span<const DocumentOrigin> origins);

}  // namespace longreach::tools
