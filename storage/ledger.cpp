#include "storage/ledger.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "storage/lease.h"

namespace longreach::storage {
namespace {

// A rebuild deletes it with the rest of its folder.
constexpr const char* kBalanced = "catalogue.rocksdb/balanced";

// The first byte of each kind of key. docs/store-format.md has the rest.
constexpr const char* kTotal = "B";
constexpr const char* kRecords = "C";
constexpr const char* kByImage = "I";
constexpr const char* kPinnedInputs = "P";
constexpr const char* kByUse = "Q";
constexpr const char* kRows = "R";
constexpr const char* kBySegment = "S";
constexpr const char* kByTip = "T";

template <class... Numbers>
std::string entry_key(const char* kind, Numbers... numbers) {
  FieldWriter key;
  (key.ordered(static_cast<std::uint64_t>(numbers)), ...);
  return kind + key.bytes();
}

std::uint64_t last_number(std::string_view key) {
  return FieldReader(key.substr(key.size() - sizeof(std::uint64_t))).ordered();
}

std::string number_entry(std::uint64_t number) { return FieldWriter().number(number).bytes(); }

// Its record, and those by which it is found. A segment's longest claim comes first.
std::map<std::string, std::string> entries_of(ContextId id, const ContextRecord& record) {
  std::map<std::string, std::string> entries{
      {entry_key(kRecords, id), record.encode()},
      {entry_key(kByUse, std::min(record.priority, Priority::kDocument), record.last_use, id), ""}};
  if (record.priority == Priority::kPinned)
    entries[entry_key(kPinnedInputs, id)] = number_entry(record.bytes);
  if (record.tip != Digest()) entries[entry_key(kByTip, record.tip.low, record.tip.high)] = number_entry(id);
  for (const ImageId image : record.images) entries[entry_key(kByImage, image, id)];
  for (const Claim& claim : record.claims)
    entries[entry_key(kBySegment, claim.segment.number, ~claim.slots, id)];
  return entries;
}

// The most slots that any context but `except` has of a segment.
std::int64_t claimed_slots(const Catalogue& catalogue, const SegmentId& segment,
                           std::optional<ContextId> except) {
  const std::string prefix = entry_key(kBySegment, segment.number);
  std::int64_t slots = 0;
  catalogue.scan(prefix, [&](std::string_view key, std::string_view) {
    if (last_number(key) == except) return true;
    slots = static_cast<std::int64_t>(~FieldReader(key.substr(prefix.size())).ordered());
    return false;
  });
  return slots;
}

std::optional<std::string> next_key(const Catalogue& catalogue, const std::string& prefix,
                                    const std::string& after = {}) {
  std::optional<std::string> found;
  catalogue.scan(
      prefix,
      [&](std::string_view key, std::string_view) {
        found = key;
        return false;
      },
      after);
  return found;
}

}  // namespace

bool Ledger::is_balanced() const {
  return File::open_if_present(folder_, kBalanced, O_RDONLY) && total() && Lease::abandoned(folder_).empty();
}

void Ledger::call_for_audit() {
  awaits_audit_ = true;
  if (folder_.list(kCatalogueFolder).empty()) return;
  folder_.remove(kBalanced);
  folder_.sync(kCatalogueFolder);
}

void Ledger::reset(const std::map<ContextId, ContextRecord>& contexts,
                   const std::map<RowsId, std::int64_t>& rows) {
  std::map<std::string, std::string> entries;
  std::map<SegmentId, std::int64_t> slots;
  std::int64_t bytes = 0;
  for (const auto& [id, record] : contexts) {
    entries.merge(entries_of(id, record));
    bytes += record.bytes;
    for (const Claim& claim : record.claims)
      slots[claim.segment] = std::max(slots[claim.segment], claim.slots);
  }
  for (const auto& [segment, count] : slots) bytes += count * segment.slot_bytes;
  for (const auto& [id, size] : rows) {
    entries[entry_key(kRows, id.image, id.variant)] = number_entry(size);
    bytes += size + kEntryBytes;
  }
  entries[kTotal] = number_entry(bytes);

  std::vector<std::string> stale;
  for (const char* kind : {kTotal, kRecords, kByImage, kPinnedInputs, kByUse, kRows, kBySegment, kByTip}) {
    catalogue_.scan(kind, [&](std::string_view key, std::string_view value) {
      const auto entry = entries.find(std::string(key));
      if (entry == entries.end()) stale.emplace_back(key);
      if (entry != entries.end() && entry->second == value) entries.erase(entry);
      return true;
    });
  }
  for (const std::string& key : stale) catalogue_.erase(key);
  for (auto& [key, value] : entries) catalogue_.put(key, std::move(value));
  catalogue_.put(kTotal,
                 number_entry(bytes));  // Even so, since a killed command's commit may not be durable.
  catalogue_.commit();
  for (const std::filesystem::path& lease : Lease::abandoned(folder_)) folder_.remove(lease);
  const File balanced(folder_, kBalanced, O_WRONLY | O_CREAT | O_NOFOLLOW);
  awaits_audit_ = false;
}

std::optional<std::int64_t> Ledger::total() const {
  const std::optional<std::string> value = catalogue_.get(kTotal);
  return value ? std::optional(FieldReader(*value).number()) : std::nullopt;
}

std::optional<ContextRecord> Ledger::find(ContextId id) const {
  const std::optional<std::string> value = catalogue_.get(entry_key(kRecords, id));
  return value ? std::optional(ContextRecord::decode(FieldReader(*value))) : std::nullopt;
}

std::optional<ContextId> Ledger::find_by_tip(const Digest& tip) const {
  const std::optional<std::string> value = catalogue_.get(entry_key(kByTip, tip.low, tip.high));
  return value ? std::optional(FieldReader(*value).number<ContextId>()) : std::nullopt;
}

std::int64_t Ledger::claimed(const SegmentId& segment) const {
  return claimed_slots(catalogue_, segment, {}) * segment.slot_bytes;
}

std::map<RowsId, std::int64_t> Ledger::rows_of(ImageId image) const {
  std::map<RowsId, std::int64_t> sizes;
  catalogue_.scan(entry_key(kRows, image), [&](std::string_view key, std::string_view value) {
    sizes[{image, last_number(key)}] = FieldReader(value).number();
    return true;
  });
  return sizes;
}

std::int64_t Ledger::bytes_staying(const std::set<ContextId>& ids) const {
  std::int64_t bytes = 0;
  std::map<SegmentId, std::int64_t> slots;
  std::set<ImageId> images;
  for (const ContextId id : ids) {
    const ContextRecord record = find(id).value_or(ContextRecord());
    bytes += record.bytes;
    images.insert(record.images.begin(), record.images.end());
    for (const Claim& claim : record.claims)
      slots[claim.segment] = std::max(slots[claim.segment], claim.slots);
  }
  for (const auto& [segment, count] : slots) bytes += count * segment.slot_bytes;
  for (const ImageId image : images) {
    for (const auto& [id, size] : rows_of(image)) bytes += size + kEntryBytes;
  }
  catalogue_.scan(kPinnedInputs, [&](std::string_view key, std::string_view value) {
    if (!ids.contains(last_number(key))) bytes += FieldReader(value).number();
    return true;
  });
  return bytes;
}

void Ledger::drop(ContextId id) {
  replace(id, std::nullopt);
  dropped_.push_back(id);
}

bool Ledger::put_rows(const RowsShape& shape) {
  const std::string key = entry_key(kRows, shape.id.image, shape.id.variant);
  const std::optional<std::string> before = catalogue_.get(key);
  if (before != number_entry(shape.file_bytes())) {
    count(shape.file_bytes() + (before ? -FieldReader(*before).number() : kEntryBytes));
    catalogue_.put(key, number_entry(shape.file_bytes()));
  }
  const std::optional<File> file = File::open_if_present(folder_, shape.id.name(), O_RDONLY);
  return !file || file->size() != shape.file_bytes();
}

void Ledger::count(std::int64_t bytes) {
  if (bytes != 0) catalogue_.put(kTotal, number_entry(total().value_or(0) + bytes));
}

void Ledger::replace(ContextId id, const std::optional<ContextRecord>& record) {
  const std::optional<ContextRecord> old = find(id);
  std::map<SegmentId, std::int64_t> before;
  for (const std::optional<ContextRecord>* version : {&old, &record}) {
    for (const Claim& claim : *version ? std::span((*version)->claims) : std::span<const Claim>())
      before[claim.segment] = claimed(claim.segment);
  }

  auto entries = record ? entries_of(id, *record) : std::map<std::string, std::string>();
  for (const auto& [key, value] : old ? entries_of(id, *old) : std::map<std::string, std::string>()) {
    if (catalogue_.get(key) != value) continue;  // Another context has come to have that tip.
    const auto entry = entries.find(key);
    if (entry == entries.end()) catalogue_.erase(key);
    if (entry != entries.end() && entry->second == value) entries.erase(entry);
  }
  for (auto& [key, value] : entries) catalogue_.put(key, std::move(value));
  count((record ? record->bytes : 0) - (old ? old->bytes : 0));

  for (const auto& [segment, bytes] : before) {
    const std::int64_t after = claimed(segment);
    count(after - bytes);
    if (after < bytes) release(segment, after, bytes);
  }
  for (const ImageId image : old ? std::span(old->images) : std::span<const ImageId>()) {
    if (next_key(catalogue_, entry_key(kByImage, image))) continue;
    for (const auto& [rows, size] : rows_of(image)) {
      catalogue_.erase(entry_key(kRows, image, rows.variant));
      count(-size - kEntryBytes);
      dropped_rows_.push_back(rows);
    }
  }
}

// Each slot's header says which name to erase.
void Ledger::release(const SegmentId& segment, std::int64_t from, std::int64_t to) {
  released_.push_back(segment);
  const std::optional<File> file =
      File::open_if_present(folder_, segment.name(), folder_.page_flags() & ~O_RDWR);
  for (Place place{segment, from / segment.slot_bytes}; place.offset() < to; ++place.slot) {
    const std::optional<PageHeader> header = file ? read_page_header(*file, place) : std::nullopt;
    lost_names_ |= !header;
    const std::optional<PageRecord> named = header ? catalogue_.find_page(header->key) : std::nullopt;
    if (named && named->place == place) catalogue_.erase(header->key);
  }
}

std::int64_t Ledger::evict(std::int64_t bytes, Priority priority, ContextId own) {
  const std::int64_t before = *total();
  const std::string end = entry_key(kByUse, static_cast<int>(priority) + 1);
  for (std::optional<std::string> key = ""; before - *total() < bytes;) {
    key = next_key(catalogue_, kByUse, *key);
    if (!key || *key > end) break;
    const ContextId id = last_number(*key);
    if (id != own && !look_at_context(folder_, id).in_use) shrink(id, bytes - (before - *total()));
  }
  return before - *total();
}

void Ledger::shrink(ContextId id, std::int64_t bytes) {
  const std::int64_t goal = *total() - bytes;
  ContextRecord record = *find(id);
  std::map<SegmentId, std::int64_t> shared;
  for (const Claim& claim : record.claims)
    shared[claim.segment] = claimed_slots(catalogue_, claim.segment, id);
  while (bytes > 0 && !record.claims.empty()) {
    const auto last = std::ranges::max_element(record.claims, {}, &Claim::last_page);
    if (last->slots > shared[last->segment]) bytes -= last->segment.slot_bytes;
    if (--last->slots == 0) {
      record.claims.erase(last);
    } else {
      last->last_page -= (last->last_page - last->first_page) / last->slots;
    }
  }
  put(id, record);
  while (*total() > goal && !record.images.empty()) {
    record.images.pop_back();
    put(id, record);
  }
  if (*total() > goal && record.priority != Priority::kPinned) drop(id);
}

void Ledger::commit() {
  commit_files();
  catalogue_.commit();
}

void Ledger::commit_files() {
  if (std::exchange(lost_names_, false)) call_for_audit();
  for (const ContextId id : dropped_) remove_context(folder_, id);
  if (!std::exchange(dropped_, {}).empty()) folder_.sync(kInputsFolder);
  for (const RowsId& id : dropped_rows_) folder_.remove(id.name());
  if (!std::exchange(dropped_rows_, {}).empty()) {
    folder_.make(kImagesFolder);
    folder_.sync(kImagesFolder);
  }
  trim(std::exchange(released_, {}));
}

void Ledger::trim(std::span<const SegmentId> segments) const {
  std::map<SegmentId, std::int64_t> sizes;
  for (const SegmentId& segment : segments) sizes[segment] = claimed(segment);
  cut_segments(folder_, sizes);
}

}  // namespace longreach::storage
