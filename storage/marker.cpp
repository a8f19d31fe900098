#include "storage/marker.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "storage/codec.h"
#include "storage/file.h"

namespace longreach::storage {
namespace {

constexpr const char* kUnfinishedMarker = "longreach.store.unfinished";
constexpr std::string_view kMarkerStart = "longreach store ";
constexpr std::int64_t kLongestMarker = 256;

std::string text_of(const Marker& marker) {
  const std::string lines = fmt::format("{}{}\nseed {:016x}\n", kMarkerStart, marker.version, marker.seed);
  return fmt::format("{}check {:016x}\n", lines, digest_of(lines).low);
}

}  // namespace

std::optional<Marker> read_marker(const Folder& folder) {
  const std::optional<File> file = File::open_if_present(folder, kMarkerName, O_RDONLY);
  if (!file) return std::nullopt;
  std::string text(std::min(file->size(), kLongestMarker), '\0');
  file->read(room_of(text), 0);
  if (!text.starts_with(kMarkerStart)) return std::nullopt;

  const char* end = text.data() + text.size();
  Marker marker;
  std::from_chars(text.data() + kMarkerStart.size(), end, marker.version);
  std::from_chars(text.data() + std::min(text.size(), text_of({}).find("seed ") + 5), end, marker.seed, 16);
  // If the check is that of a known format, it is the number that is damaged.
  for (std::int64_t version = 1; version <= kFormatVersion; ++version) {
    const std::string known = text_of({version, marker.seed});
    if (text.ends_with(known.substr(known.find('\n'))))
      return text == known ? std::optional(marker) : std::nullopt;
  }
  if (marker.version <= kFormatVersion) return std::nullopt;
  throw StoreError(fmt::format(
      "the store in {} has format {}, but this longreach reads only up to format {}\n"
      "Upgrade longreach, or choose another folder with --store. If no newer one has used the folder, "
      "its {} is damaged: delete that file, and the stored texts stay.",
      folder.path().string(), marker.version, kFormatVersion, kMarkerName));
}

void write_marker(const Folder& folder, std::uint64_t seed) {
  folder.sync_path();
  folder.remove(kUnfinishedMarker);
  const File file(folder, kUnfinishedMarker, O_WRONLY | O_CREAT | O_EXCL);
  file.write(bytes_of(text_of({.seed = seed})), 0);
  file.sync();
  folder.rename(kUnfinishedMarker, kMarkerName);
}

}  // namespace longreach::storage
