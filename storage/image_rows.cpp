#include "storage/image_rows.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <charconv>

#include "storage/codec.h"

namespace longreach::storage {
namespace {

constexpr std::size_t kDigits = 16;

using Checksum = std::array<std::byte, kChecksumBytes>;

std::uint64_t identity_of(const RowsId& id, std::int64_t tile) {
  return Hasher().add(id.image, id.variant, tile).digest().low;
}

}  // namespace

ImageId image_id(std::string_view file) { return digest_of(file).low; }

std::filesystem::path RowsId::name() const {
  return fmt::format("{}/{:016x}-{:016x}.rows", kImagesFolder, image, variant);
}

std::vector<RowsId> list_rows(const Folder& folder) {
  std::vector<RowsId> ids;
  for (const std::string& name : folder.list(kImagesFolder)) {
    if (name.size() <= 2 * kDigits) continue;
    RowsId id;
    std::from_chars(name.data(), name.data() + kDigits, id.image, 16);
    std::from_chars(name.data() + kDigits + 1, name.data() + name.size(), id.variant, 16);
    if (id.name().filename() == name) ids.push_back(id);
  }
  return ids;
}

void reserve_rows(const Folder& folder, const RowsShape& shape) {
  folder.make(kImagesFolder);
  File(folder, shape.id.name(), O_WRONLY | O_CREAT | O_NOFOLLOW).resize(shape.file_bytes());
}

bool read_tile(const Folder& folder, const RowsShape& shape, std::int64_t tile,
               std::span<std::byte> out) try {
  const std::optional<File> file = File::open_if_present(folder, shape.id.name(), O_RDONLY | O_NOFOLLOW);
  if (!file) return false;
  Checksum checksum;
  file->read(out, shape.offset(tile));
  file->read(checksum, shape.offset(tile) + shape.tile_bytes);
  return matches_checksum(out, identity_of(shape.id, tile), checksum.data());
} catch (const DamageError&) {
  return false;
}

void write_tile(const Folder& folder, const RowsShape& shape, std::int64_t tile,
                std::span<const std::byte> rows) {
  const std::optional<File> file = File::open_if_present(folder, shape.id.name(), O_WRONLY | O_NOFOLLOW);
  if (!file) return;
  Checksum checksum;
  store_checksum(rows, identity_of(shape.id, tile), checksum.data());
  file->write(rows, shape.offset(tile));
  file->write(checksum, shape.offset(tile) + shape.tile_bytes);
}

void erase_rows(const Folder& folder, const RowsShape& shape) {
  if (const std::optional<File> file = File::open_if_present(folder, shape.id.name(), O_WRONLY | O_NOFOLLOW))
    file->write(std::vector<std::byte>(shape.offset(shape.tiles)), 0);
}

}  // namespace longreach::storage
