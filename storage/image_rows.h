#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "storage/checksum.h"
#include "storage/file.h"

// What a vision tower made of an image, or an embedder of a stretch of text. It is derived, like a page, and
// belongs to every context that has the image or the text.
namespace longreach::storage {

inline constexpr const char* kImagesFolder = "images";

// The low half of the digest of an image's file, or of the text.
using ImageId = std::uint64_t;

ImageId image_id(std::string_view file);

// One file of rows.
struct RowsId {
  ImageId image = 0;
  std::uint64_t variant = 0;  // Of all else that shapes them: the tower, its arithmetic and the tiling.

  std::filesystem::path name() const;
  auto operator<=>(const RowsId&) const = default;
};

struct RowsShape {
  RowsId id;
  std::int64_t tiles = 0;
  std::int64_t tile_bytes = 0;

  std::int64_t offset(std::int64_t tile) const { return tile * (tile_bytes + kChecksumBytes); }
  std::int64_t file_bytes() const { return (offset(tiles) + kSectorBytes - 1) / kSectorBytes * kSectorBytes; }
};

// Other files in their folder are passed over.
std::vector<RowsId> list_rows(const Folder& folder);

// Makes the file, as a hole of its whole size. Only the holder of the store's lock may call it.
void reserve_rows(const Folder& folder, const RowsShape& shape);

// False if the tile was never written, or is torn or damaged.
bool read_tile(const Folder& folder, const RowsShape& shape, std::int64_t tile, std::span<std::byte> out);
// It does nothing unless the file was reserved, and syncs nothing: a tile that is lost is encoded again.
void write_tile(const Folder& folder, const RowsShape& shape, std::int64_t tile,
                std::span<const std::byte> rows);
// Overwrites every tile, which is then as if it had never been written.
void erase_rows(const Folder& folder, const RowsShape& shape);

}  // namespace longreach::storage
