#pragma once

#include <cstdint>
#include <optional>

#include "storage/folder.h"

namespace longreach::storage {

inline constexpr const char* kMarkerName = "longreach.store";
inline constexpr std::int64_t kFormatVersion = 2;

// What makes a folder a store.
struct Marker {
  std::int64_t version = kFormatVersion;
  std::uint64_t seed = 0;  // Of the store's keys.
};

// Returns nothing if it is missing or damaged. Throws StoreError if it names a newer format.
std::optional<Marker> read_marker(const Folder& folder);
// Of this format. It appears whole or not at all, and is durable once the folder is synced.
void write_marker(const Folder& folder, std::uint64_t seed);

}  // namespace longreach::storage
