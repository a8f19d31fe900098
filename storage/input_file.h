#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "storage/digest.h"
#include "storage/image_rows.h"
#include "storage/input.h"

// One file holds all that there is to know of a context, but for its pages. It never changes.
namespace longreach::storage {

inline constexpr const char* kInputsFolder = "inputs";

// It follows from the file's contents, and is its name.
using ContextId = std::uint64_t;

struct StoredInput {
  Input input;
  std::int64_t tokens = 0;
  std::vector<Digest> keys;     // Of the whole pages, in order.
  std::int64_t written = 0;     // In nanoseconds since 1970.
  std::vector<ImageId> images;  // Of its parts that are images. They are known even if the texts are skipped.

  ContextId id() const;
  std::int64_t bytes() const;
};

std::filesystem::path input_name(ContextId id);
// Other files in their folder are passed over.
std::vector<ContextId> list_inputs(const Folder& folder);

// The file appears whole or not at all. Only the holder of the store's lock may call these two.
void write_input(const Folder& folder, const StoredInput& contents);
void remove_unfinished_input(const Folder& folder);

enum class Texts {
  kSkip,   // Leave the parts' texts empty, and unread.
  kCheck,  // Leave them empty, but check them.
  kLoad,
};

// Returns nothing if the file is missing or damaged.
std::optional<StoredInput> read_input(const Folder& folder, ContextId id, Texts texts);

}  // namespace longreach::storage
