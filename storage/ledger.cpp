#include "storage/ledger.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

namespace longreach::storage {
namespace {

// Four folders, the marker, and RocksDB's manifests and tables at a sector or two each.
constexpr std::int64_t kFixedOverheadBytes = 256 << 10;
// A page's record takes about 64 bytes, and may be in a table and a merged table at once. Its key takes 16 in
// its context's record, which may be in each of six tables. A context's own fields and folder entry count as
// a page.
constexpr std::int64_t kOverheadBytesPerPage = 256;

std::int64_t disk_bytes_of(const Ledger::Context& context) {
  return (context.input_bytes / kSectorBytes + 1) * kSectorBytes +
         (std::ssize(context.record.keys) + std::ssize(context.record.images) + 1) * kOverheadBytesPerPage;
}

std::int64_t disk_bytes_of(const std::map<std::uint64_t, std::int64_t>& variants) {
  std::int64_t total = 0;
  for (const auto& [variant, size] : variants) total += size + kOverheadBytesPerPage;
  return total;
}

}  // namespace

std::int64_t overhead_bytes(std::int64_t pages) {
  return kFixedOverheadBytes + kSectorBytes + (pages + 1) * kOverheadBytesPerPage;
}

Ledger::Ledger(const Folder& folder, Catalogue& catalogue)
    : folder_(folder), catalogue_(catalogue), pages_(catalogue.pages()) {
  load_segments();
  load_contexts();
  for (const RowsId& id : list_rows(folder_)) {
    if (const auto file = File::open_if_present(folder_, id.name(), O_RDONLY))
      rows_[id.image][id.variant] = file->size();
  }
  // A removal may have had no room to erase its names. No one misses those pages.
  for (const Digest& key : unowned(lost_)) lost_.erase(key);
}

std::set<Digest> Ledger::unowned(std::set<Digest> keys) const {
  for (const auto& [id, context] : contexts_) {
    for (const Digest& key : context.record.keys) keys.erase(key);
  }
  return keys;
}

void Ledger::load_segments() {
  for (const SegmentId& id : list_segments(folder_)) {
    if (const auto file = File::open_if_present(folder_, id.name(), O_RDONLY)) {
      // What is held counts in full even if the file was cut, since its holder will write it again.
      segments_[id] = {file->size(), std::min(file->held(), std::max(kLargestFileBytes, id.slot_bytes))};
    }
  }
  for (const auto& [key, page] : pages_) {
    const auto segment = segments_.find(page.place.segment);
    if (segment != segments_.end() && page.place.end() <= segment->second.size) {
      segment->second.ends.insert(page.place.end());
    } else {
      lost_.insert(key);
    }
  }
  for (const Digest& key : lost_) {
    pages_.erase(key);
    catalogue_.erase(key);
  }
}

void Ledger::load_contexts() {
  std::map<ContextId, ContextRecord> records = catalogue_.contexts();
  for (const ContextId id : list_inputs(folder_)) {
    const std::optional<File> file = File::open_if_present(folder_, input_name(id), O_RDONLY);
    if (!file) continue;
    Context context{.input_bytes = file->size(), .in_use = file->held() > 0};
    if (auto record = records.extract(id)) {
      context.record = std::move(record.mapped());
    } else if (const std::optional<StoredInput> contents = read_input(folder_, id, Texts::kSkip)) {
      catalogue_.put(id, context.record = ContextRecord::of(*contents));
    } else {
      context.record.saved = true;  // It may have been, so only its owner removes it.
    }
    contexts_[id] = std::move(context);
  }
  for (const auto& [id, record] : records) catalogue_.erase(id);
}

bool Ledger::ends_segment(const Place& place) const {
  return segments_.at(place.segment).needed() == place.end();
}

std::int64_t Ledger::bytes() const {
  std::int64_t total = kFixedOverheadBytes;
  for (const auto& [id, segment] : segments_) total += segment.needed();
  for (const auto& [id, context] : contexts_) total += disk_bytes_of(context);
  for (const auto& [image, variants] : rows_) total += disk_bytes_of(variants);
  return total;
}

std::int64_t Ledger::rows_bytes(ContextId id) const {
  const std::vector<ImageId>& images = contexts_.at(id).record.images;
  std::int64_t total = 0;
  for (const ImageId image : std::set(images.begin(), images.end())) {
    if (const auto found = rows_.find(image); found != rows_.end()) total += disk_bytes_of(found->second);
  }
  return total;
}

bool Ledger::put_rows(const RowsShape& shape) {
  return std::exchange(rows_[shape.id.image][shape.id.variant], shape.file_bytes()) != shape.file_bytes();
}

void Ledger::put(ContextId id, const Context& context) {
  contexts_[id] = context;
  catalogue_.put(id, context.record);
}

void Ledger::drop(ContextId id) {
  contexts_.erase(id);
  catalogue_.erase(id);
  dropped_.push_back(id);
}

std::int64_t Ledger::drop_page(const Digest& key) {
  const auto page = pages_.extract(key);
  if (!page) return 0;
  catalogue_.erase(key);
  Segment& segment = segments_.at(page.mapped().place.segment);
  const std::int64_t before = segment.needed();
  segment.ends.erase(segment.ends.find(page.mapped().place.end()));
  return before - segment.needed();
}

std::int64_t Ledger::drop_rows(ImageId image) {
  const auto variants = rows_.extract(image);
  if (!variants) return 0;
  for (const auto& [variant, size] : variants.mapped()) dropped_rows_.push_back({image, variant});
  return disk_bytes_of(variants.mapped());
}

void Ledger::sweep() {
  std::set<ImageId> images;
  for (const auto& [image, variants] : rows_) images.insert(images.end(), image);
  for (const auto& [id, context] : contexts_) {
    for (const ImageId image : context.record.images) images.erase(image);
  }
  for (const ImageId image : images) drop_rows(image);

  std::set<Digest> keys;
  for (const auto& [key, page] : pages_) keys.insert(keys.end(), key);
  for (const Digest& key : unowned(std::move(keys))) drop_page(key);
}

void Ledger::evict(std::int64_t target) {
  std::int64_t excess = bytes() - target;
  if (excess <= 0) return;

  std::map<Digest, std::int64_t> owners;
  std::map<ImageId, std::int64_t> viewers;
  std::vector<std::pair<std::int64_t, ContextId>> idle;
  for (const auto& [id, context] : contexts_) {
    for (const Digest& key : context.record.keys) ++owners[key];
    for (const ImageId image : context.record.images) ++viewers[image];
    if (!context.in_use) idle.emplace_back(context.record.last_use, id);
  }
  std::ranges::sort(idle);
  for (const auto& [last_use, id] : idle) {
    const Context& context = contexts_.at(id);
    const std::vector<Digest>& keys = context.record.keys;
    for (auto key = keys.rbegin(); key != keys.rend() && excess > 0; ++key) {
      if (--owners[*key] == 0) excess -= drop_page(*key);
    }
    for (const ImageId image : context.record.images) {
      if (excess > 0 && --viewers[image] == 0) excess -= drop_rows(image);
    }
    if (excess <= 0) return;
    if (context.record.saved) continue;
    excess -= disk_bytes_of(context);
    drop(id);
  }
}

void Ledger::commit() {
  commit_files();
  catalogue_.commit();
}

void Ledger::commit_files() {
  remove_unfinished_input(folder_);
  for (const ContextId id : dropped_) folder_.remove(input_name(id));
  if (!std::exchange(dropped_, {}).empty()) folder_.sync(kInputsFolder);
  for (const RowsId& id : dropped_rows_) folder_.remove(id.name());
  if (!std::exchange(dropped_rows_, {}).empty()) folder_.sync(kImagesFolder);

  for (auto& [id, segment] : segments_) {
    if (segment.needed() == 0 || segment.needed() >= segment.size) continue;
    const File file(folder_, id.name(), O_WRONLY | O_NOFOLLOW);
    file.resize(segment.size = segment.needed());
    file.sync();
  }
  const auto removed = std::erase_if(segments_, [&](const auto& entry) {
    if (entry.second.needed() > 0) return false;
    folder_.remove(entry.first.name());
    return true;
  });
  if (removed > 0) folder_.sync(kSegmentsFolder);
}

}  // namespace longreach::storage
