#include "storage/state_table.h"

#include <fcntl.h>

#include <algorithm>

namespace longreach::storage {
namespace {

ImageId state_id(const PageTable& table, std::int64_t pages) {
  return state_after(table[(pages - 1) * table.lanes()].key);
}

RowsShape state_shape(ImageId id, const StateLayout::Part& part) {
  const std::int64_t tiles = (part.bytes + kStateTileBytes - 1) / kStateTileBytes;
  return {{id, static_cast<std::uint64_t>(part.rank)}, tiles, (part.bytes + tiles - 1) / tiles};
}

}  // namespace

// A file does not say how large its tiles are. But the last one's checksum ends it, before a padding of
// zeros, and may itself end with some.
bool is_damaged_state(const Folder& folder, const RowsId& id) try {
  const std::optional<File> file = File::open_if_present(folder, id.name(), O_RDONLY | O_NOFOLLOW);
  if (!file) return false;
  const std::int64_t size = file->size();
  std::string tail(std::min(size, kSectorBytes + kChecksumBytes), '\0');
  file->read(std::as_writable_bytes(std::span(tail)), size - std::ssize(tail));
  const std::size_t last = tail.find_last_not_of('\0');
  if (last == std::string::npos) return true;
  const std::int64_t least = size - static_cast<std::int64_t>(tail.size() - last - 1);
  for (std::int64_t end = least; end < least + kChecksumBytes; ++end) {
    const std::int64_t tiles = (end - 1) / (kStateTileBytes + kChecksumBytes) + 1;
    const RowsShape shape{id, tiles, end / tiles - kChecksumBytes};
    if (end % tiles != 0 || shape.tile_bytes <= 0 || shape.file_bytes() != size) continue;
    std::vector<std::byte> bytes(shape.tile_bytes);
    std::int64_t whole = 0;
    while (whole < tiles && read_tile(folder, shape, whole, bytes)) ++whole;
    if (whole == tiles) return false;
  }
  return true;
} catch (const DamageError&) {
  return true;
}

void StateTable::find(const Folder& folder, const PageTable& table, std::int64_t kept) {
  if (layout_.parts.empty() || table.lanes() == 0) return;
  ids_.erase(ids_.upper_bound(kept), ids_.end());
  for (std::int64_t pages = kept + 1; pages * table.lanes() <= table.size(); ++pages) {
    const ImageId id = state_id(table, pages);
    const auto is_there = [&](const StateLayout::Part& part) {
      return File::open_if_present(folder, state_shape(id, part).id.name(), O_PATH).has_value();
    };
    if (std::ranges::all_of(layout_.parts, is_there)) ids_[pages] = id;
  }
  thin_out();
}

std::vector<RowsShape> StateTable::add(const PageTable& table, std::int64_t pages) {
  std::vector<RowsShape> shapes;
  if (table.lanes() == 0) return shapes;
  ids_[pages] = state_id(table, pages);
  thin_out();
  for (const StateLayout::Part& part : layout_.parts) {
    if (has(pages)) shapes.push_back(state_shape(ids_[pages], part));
  }
  return shapes;
}

void StateTable::thin_out() {
  const auto is_between = [&](const auto& state) { return state.first % layout_.interval != 0; };
  for (std::int64_t count = std::ranges::count_if(ids_, is_between); count > kStatesBetween; --count)
    ids_.erase(std::find_if(std::next(std::ranges::find_if(ids_, is_between)), ids_.end(), is_between));
}

std::int64_t StateTable::latest(std::int64_t pages) const {
  const auto after = ids_.upper_bound(pages);
  return after == ids_.begin() ? 0 : std::prev(after)->first;
}

std::optional<RowsShape> StateTable::shape(std::int64_t pages, int rank) const {
  const auto part = std::ranges::find(layout_.parts, rank, &StateLayout::Part::rank);
  if (!has(pages) || part == layout_.parts.end()) return std::nullopt;
  return state_shape(ids_.at(pages), *part);
}

void StateTable::append_ids(std::vector<ImageId>& ids) const {
  for (const auto& [pages, id] : ids_) ids.push_back(id);
}

}  // namespace longreach::storage
