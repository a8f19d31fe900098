#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "storage/codec.h"
#include "storage/input_file.h"
#include "storage/segment.h"

namespace longreach::storage {

// The order in which contexts make way.
enum class Priority : std::uint8_t {
  kPrompt,    // A server's.
  kDocument,  // Or a conversation.
  kPinned,    // Its input is saved, or may have been. It loses its pages as a document does, and never that.
};

// A context's pages in one segment. A segment is in the order of one chain, so they are always its start.
struct Claim {
  SegmentId segment;
  std::int64_t slots = 0;
  // Of the chain, by which a context with several segments loses its last pages first.
  std::int64_t first_page = 0;
  std::int64_t last_page = 0;
};

// What the catalogue knows of a context.
struct ContextRecord {
  std::int64_t last_use = 0;  // In nanoseconds since 1970.
  Priority priority = Priority::kDocument;
  std::int64_t bytes = 0;  // What it counts for beside its pages and rows.
  Digest tip;              // See tip_of(). 0 if no other context may take its place.
  std::vector<ImageId> images;
  std::vector<Claim> claims;

  // Without its claims.
  static ContextRecord of(const StoredInput& contents);
  static ContextRecord decode(FieldReader fields);
  std::string encode() const;

  void claim(const Place& place, std::int64_t page);
};

// What a context's own files count for, with its entries in the catalogue.
std::int64_t context_bytes(std::int64_t file_bytes, std::int64_t pages, std::int64_t images);
// The same for a context that grows, which has up to three files.
inline std::int64_t growing_context_bytes(std::int64_t file_bytes, std::int64_t pages, std::int64_t images) {
  return context_bytes(file_bytes + 2 * kSectorBytes, pages, images);
}
// What the catalogue, the folders and one context may take beside its text and so many pages.
std::int64_t overhead_bytes(std::int64_t pages);

// A digest of the names of the model and the files.
Digest origin_of(const Input& input);
// By this a context is found, once its files have grown. `keys` are its own.
Digest tip_of(const Digest& origin, std::span<const Digest> keys);

// Five folders, the marker, and RocksDB's manifests and tables at a sector or two each.
inline constexpr std::int64_t kFixedOverheadBytes = 256 << 10;
inline constexpr std::int64_t kLeaseBytes = kSectorBytes;
// An entry takes about 64 bytes, and may be in a table and a merged table at once. A page's key takes 16
// more.
inline constexpr std::int64_t kEntryBytes = 256;

}  // namespace longreach::storage
