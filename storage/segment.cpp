#include "storage/segment.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "storage/checksum.h"
#include "storage/codec.h"

namespace longreach::storage {
namespace {

constexpr std::int64_t kCheckedBytes = kPageHeaderBytes - kChecksumBytes;
// Reads of a mebibyte reach the speed of the disk.
constexpr std::int64_t kVerifiedSectors = 256;

}  // namespace

SegmentId SegmentId::fresh(std::int64_t slot_bytes) { return {random_number(), slot_bytes}; }

std::filesystem::path SegmentId::name() const {
  return fmt::format("{}/{:016x}-{}.kv", kSegmentsFolder, number, slot_bytes);
}

std::vector<SegmentId> list_segments(const Folder& folder) {
  std::vector<SegmentId> segments;
  for (const std::string& name : folder.list(kSegmentsFolder)) {
    SegmentId id;
    const char* end = name.data() + name.size();
    const char* dash = std::from_chars(name.data(), end, id.number, 16).ptr;
    if (dash != end) std::from_chars(dash + 1, end, id.slot_bytes);
    if (id.slot_bytes > 0 && id.slot_bytes % kSectorBytes == 0 && id.name().filename() == name)
      segments.push_back(id);
  }
  return segments;
}

void cut_segments(const Folder& folder, const std::map<SegmentId, std::int64_t>& sizes) {
  bool removed = false;
  for (const auto& [id, wanted] : sizes) {
    const std::optional<File> file = File::open_if_present(folder, id.name(), O_RDONLY);
    if (!file) continue;
    if (const std::int64_t size = std::max(wanted, file->held()); size == 0) {
      folder.remove(id.name());
      removed = true;
    } else if (size < file->size()) {
      const File cut(folder, id.name(), O_WRONLY | O_NOFOLLOW);
      cut.resize(size);
      cut.sync();
    }
  }
  if (removed) folder.sync(kSegmentsFolder);
}

void seal_page(std::span<std::byte> slot, const Digest& key, std::string_view tokens) {
  const Digest body = Hasher().add_bytes(slot.subspan(kPageHeaderBytes)).digest();
  std::string fields = FieldWriter().digest(key).digest(body).text(tokens).bytes();
  if (std::ssize(fields) > kCheckedBytes) throw std::invalid_argument("a page's tokens exceed its header");
  fields.resize(kCheckedBytes);
  std::ranges::copy(bytes_of(fields), slot.begin());
  store_checksum(slot.first(kCheckedBytes), slot.size(), slot.data() + kCheckedBytes);
}

std::optional<PageHeader> read_page_header(const File& segment, const Place& place) try {
  Sector sector;
  segment.read(sector.bytes, place.offset());
  if (!matches_checksum({sector.bytes, kCheckedBytes}, place.segment.slot_bytes,
                        sector.bytes + kCheckedBytes))
    return std::nullopt;
  FieldReader fields({reinterpret_cast<const char*>(sector.bytes), kCheckedBytes});
  return PageHeader{fields.digest(), fields.digest(), fields.text()};
} catch (const DamageError&) {
  return std::nullopt;
}

bool verify_page(const File& segment, const Place& place, const Digest& key) try {
  // It is the disk that is in doubt, and not a copy in the page cache.
  posix_fadvise(segment.descriptor(), place.offset(), place.segment.slot_bytes, POSIX_FADV_DONTNEED);
  const std::optional<PageHeader> header = read_page_header(segment, place);
  if (!header || header->key != key) return false;
  std::vector<Sector> sectors(std::min(kVerifiedSectors, place.segment.slot_bytes / kSectorBytes));
  const std::span<std::byte> room = std::as_writable_bytes(std::span(sectors));
  Hasher body;
  for (std::int64_t at = place.offset() + kPageHeaderBytes; at < place.end(); at += std::ssize(room)) {
    const std::span<std::byte> piece = room.first(std::min(std::ssize(room), place.end() - at));
    segment.read(piece, at);
    body.add_bytes(piece);
  }
  return body.digest() == header->body;
} catch (const DamageError&) {
  return false;
}

}  // namespace longreach::storage
