#include "storage/inventory.h"

#include <fcntl.h>

#include <algorithm>

#include "storage/journal.h"
#include "storage/key_list.h"
#include "storage/state_table.h"

namespace longreach::storage {
namespace {

template <class Id>
std::map<Id, std::int64_t> sizes_of(const Folder& folder, const std::vector<Id>& ids) {
  std::map<Id, std::int64_t> sizes;
  for (const Id& id : ids) {
    if (const auto file = File::open_if_present(folder, id.name(), O_RDONLY)) sizes[id] = file->size();
  }
  return sizes;
}

Inventory::Context read_context(const Folder& folder, ContextId id,
                                const std::optional<ContextRecord>& known) {
  Inventory::Context context{.label = read_input(folder, id, Texts::kSkip),
                             .files = look_at_context(folder, id)};
  context.has_input = context.label || File::open_if_present(folder, input_name(id), O_RDONLY);
  ContextRecord& record = context.record;
  if (context.label) {
    record = ContextRecord::of(*context.label);
    context.keys = context.label->keys;
  } else if (context.has_input) {
    // It may have been saved, so only its owner removes it.
    record = known.value_or(ContextRecord{0, Priority::kPinned, context_bytes(context.files.bytes, 0, 0)});
  } else {
    context.keys = KeyList::read_keys(folder, id);
    record.images = KeyList::read_images(folder, id);
    record.bytes =
        growing_context_bytes(context.files.bytes, std::ssize(context.keys), std::ssize(record.images));
    // A running command has made room for more.
    if (known && context.files.in_use) record.bytes = std::max(record.bytes, known->bytes);
  }
  if (known) record.last_use = known->last_use;
  return context;
}

}  // namespace

Inventory::Inventory(const Folder& store, const Ledger& ledger)
    : folder(store), pages(ledger.catalogue().pages()), rows(sizes_of(folder, list_rows(folder))) {
  std::map<SegmentId, std::int64_t> segments = sizes_of(folder, list_segments(folder));
  for (const auto& [key, page] : pages) {
    if (page.place.end() > segments[page.place.segment]) lost.insert(key);
  }
  for (const Digest& key : lost) pages.erase(key);

  for (const ContextId id : list_contexts(folder)) {
    Context& context = contexts[id] = read_context(folder, id, ledger.find(id));
    for (std::int64_t index = 0; index < std::ssize(context.keys); ++index) {
      if (const auto page = pages.find(context.keys[index]); page != pages.end())
        context.record.claim(page->second.place, index);
      const ImageId state = state_after(context.keys[index]);
      for (auto file = rows.lower_bound({state, 0}); file != rows.end() && file->first.image == state; ++file)
        context.states.push_back(file->first);
      if (!context.states.empty() && context.states.back().image == state)
        context.record.images.push_back(state);
    }
  }
}

void Inventory::drop(ContextId id) {
  contexts.erase(id);
  remove_context(folder, id);
}

void Inventory::sweep() {
  folder.remove(kUnfinishedInput);
  folder.remove(Shelf{folder, kInputsFolder}.unfinished());
  folder.sync(kInputsFolder);

  std::map<SegmentId, std::int64_t> needed;
  std::set<ImageId> images;
  for (const SegmentId& id : list_segments(folder)) needed[id] = 0;
  for (const auto& [id, context] : contexts) {
    images.insert(context.record.images.begin(), context.record.images.end());
    for (const Claim& claim : context.record.claims)
      needed[claim.segment] = std::max(needed[claim.segment], claim.slots * claim.segment.slot_bytes);
  }
  const bool had_rows = !rows.empty();
  std::erase_if(rows, [&](const auto& file) {
    if (images.contains(file.first.image)) return false;
    folder.remove(file.first.name());
    return true;
  });
  if (had_rows) folder.sync(kImagesFolder);

  for (const auto& [key, page] : pages) {
    if (page.place.end() > needed[page.place.segment]) lost.insert(key);
  }
  for (const Digest& key : lost) pages.erase(key);
  cut_segments(folder, needed);
  // A command that failed may have cut or deleted segments, and not synced them.
  for (const SegmentId& id : list_segments(folder)) File(folder, id.name(), O_RDONLY).sync();
  folder.sync(kSegmentsFolder);
}

std::int64_t Inventory::rows_bytes(const Context& context) const {
  std::int64_t total = 0;
  for (const ImageId image : std::set(context.record.images.begin(), context.record.images.end())) {
    for (auto file = rows.lower_bound({image, 0}); file != rows.end() && file->first.image == image; ++file)
      total += file->second;
  }
  return total;
}

}  // namespace longreach::storage
