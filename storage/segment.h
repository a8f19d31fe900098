#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/digest.h"
#include "storage/file.h"

// A segment is a file of equal slots. Each holds one page: a header, and a body that is the caller's own.
namespace longreach::storage {

inline constexpr const char* kSegmentsFolder = "segments";
inline constexpr std::int64_t kPageHeaderBytes = kSectorBytes;
// The rest of a header is two digests, a length and a checksum.
inline constexpr std::int64_t kMostPageTokens = (kPageHeaderBytes - 48) / sizeof(std::int32_t);

// Both are part of the file's name, so that its slots can be found whatever is damaged.
struct SegmentId {
  std::uint64_t number = 0;
  std::int64_t slot_bytes = 0;

  // One that no segment has had.
  static SegmentId fresh(std::int64_t slot_bytes);
  std::filesystem::path name() const;
  auto operator<=>(const SegmentId&) const = default;
};

// Other files in their folder are not the store's, and are passed over.
std::vector<SegmentId> list_segments(const Folder& folder);

// Cuts each to that size, or to what a running command holds of it, and deletes those that are left empty. It
// is durable on return. Only the holder of the store's lock may call it.
void cut_segments(const Folder& folder, const std::map<SegmentId, std::int64_t>& sizes);

struct Place {
  SegmentId segment;
  std::int64_t slot = 0;

  std::int64_t offset() const { return slot * segment.slot_bytes; }
  std::int64_t end() const { return offset() + segment.slot_bytes; }
  auto operator<=>(const Place&) const = default;
};

struct PageHeader {
  Digest key;
  Digest body;
  std::string tokens;  // As they lie in memory.
};

// Fills in the header at the start of `slot`, for the body that follows it.
void seal_page(std::span<std::byte> slot, const Digest& key, std::string_view tokens);

// Returns nothing if the header is damaged, or was never written.
std::optional<PageHeader> read_page_header(const File& segment, const Place& place);

// Reads the whole slot, and tells whether it holds that page, undamaged.
bool verify_page(const File& segment, const Place& place, const Digest& key);

}  // namespace longreach::storage
