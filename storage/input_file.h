#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "storage/context_files.h"
#include "storage/digest.h"
#include "storage/image_rows.h"
#include "storage/input.h"

// One file holds all that there is to know of a context that never grows, but for its pages.
namespace longreach::storage {

// In nanoseconds since 1970.
inline std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct StoredInput {
  Input input;
  std::int64_t tokens = 0;
  std::vector<Digest> keys;     // Of the whole pages, in order.
  std::int64_t written = 0;     // In nanoseconds since 1970.
  std::vector<ImageId> images;  // Of its parts that are images. They are known even if the texts are skipped.
  std::vector<ImageId> indexed;  // The stretches of its text that have embeddings, in files of rows.

  std::int64_t lost_parts = 0;  // Those that Texts::kSalvage left out.

  // It follows from the contents.
  ContextId id() const;
  std::int64_t bytes() const;
};

// The file appears whole or not at all. Only the holder of the store's lock may call it.
void write_input(const Folder& folder, const StoredInput& contents);

enum class Texts {
  kSkip,   // Leave the parts' texts empty, and unread.
  kCheck,  // Leave them empty, but check them.
  kLoad,
  kSalvage,  // Load them, and leave out those that are damaged.
};

// Returns nothing if the file is missing or damaged.
std::optional<StoredInput> read_input(const Folder& folder, ContextId id, Texts texts);

}  // namespace longreach::storage
