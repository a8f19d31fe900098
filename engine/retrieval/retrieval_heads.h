#pragma once

#include <optional>

#include "engine/context.h"
#include "storage/image_rows.h"

namespace longreach {

// Choosing takes a context of so many tokens, which is little beside the shortest text that the heads search.
inline constexpr std::int64_t kHeadTrialTokens = 1024;
inline constexpr std::int64_t kLeastAttendedTokens = 4096;

// The few KV heads whose attention goes to the evidence for a question. They are chosen once for a model, on
// made-up facts, and are stored with each text that they search. The engine must outlive it.
class RetrievalHeads {
 public:
  explicit RetrievalHeads(Engine& engine) : engine_(engine) {}

  storage::RowsShape shape() const;
  // They are the only group.
  const HeadGroups& get(const Observer& observer);

 private:
  Engine& engine_;
  std::optional<HeadGroups> chosen_;
};

}  // namespace longreach
