#include "storage/migration.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "storage/journal.h"
#include "storage/key_list.h"
#include "storage/locations.h"

namespace longreach::storage {
namespace {

// Then the context's id. Its value starts with the time of use.
constexpr const char* kOldRecords = "c";

// What could not be read of it may yet be of use to its owner.
void keep_damaged(const Folder& store, const Shelf& shelf, ContextId id, const Warn& warn) {
  const std::filesystem::path name = context_file(shelf.name, id, "damaged");
  const File copy(shelf.folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  copy.write(bytes_of(read_whole(store, input_name(id))), 0);
  copy.sync();
  warn(fmt::format(
      "a saved conversation was damaged, and goes on without the damaged parts. {} has it as it was",
      (shelf.folder.path() / name).string()));
}

void write_journal(const Folder& store, const Shelf& shelf, ContextId id, std::int64_t last_use,
                   const Warn& warn) {
  const File lock = shelf.lock(warn);
  // It may have grown since a migration that was killed wrote it.
  if (File::open_if_present(shelf.folder, shelf.file(id), O_RDONLY)) return shelf.folder.sync(shelf.name);
  const std::optional<StoredInput> contents = read_input(store, id, Texts::kSalvage);
  if (!contents) throw store.damage_error("an input cannot be read");
  if (contents->lost_parts > 0) keep_damaged(store, shelf, id, warn);
  Journal::write(shelf, id, contents->input, {contents->tokens, std::ssize(contents->keys), last_use});
}

}  // namespace

void upgrade(Inventory& inventory, Catalogue& catalogue, const Marker& marker) {
  const Folder& folder = inventory.folder;
  if (marker.version < kFormatVersion) {
    for (const auto& [id, context] : inventory.contexts) {
      if (!context.files.in_use) continue;
      throw StoreError(fmt::format("the store in {} must be upgraded, but an older longreach is using it\n"
                                   "End that command first, or choose another folder with --store.",
                                   folder.path().string()),
                       std::make_error_code(std::errc::device_or_resource_busy));
    }
    write_marker(folder, marker.seed);
  }
  folder.sync({});

  std::vector<std::string> keys;
  catalogue.scan(kOldRecords, [&](std::string_view key, std::string_view value) {
    const auto context = inventory.contexts.find(FieldReader(key.substr(1)).number<ContextId>());
    if (context != inventory.contexts.end()) context->second.record.last_use = FieldReader(value).number();
    keys.emplace_back(key);
    return true;
  });
  for (const std::string& key : keys) catalogue.erase(key);
}

void move_saved_inputs(Inventory& inventory, const Warn& warn) {
  const Folder& store = inventory.folder;
  const Folder data(data_folder(store.path()), store.file_system());
  std::int64_t moved = 0;
  for (auto& [id, context] : inventory.contexts) {
    if (!context.label || context.label->input.name.empty() || context.files.in_use) continue;
    ContextRecord& record = context.record;
    try {
      write_journal(store, {data, kSavedFolder}, id, record.last_use, warn);
    } catch (const StoreError& error) {
      warn(fmt::format("a saved conversation stays in {} for now: {}", store.path().string(), error.what()));
      continue;
    }
    const KeyList list(store, id);
    list.write_keys(0, context.keys);
    list.file().sync();
    list.write_images(record.images);
    store.sync(kInputsFolder);
    store.remove(input_name(id));
    context.label.reset();
    context.has_input = false;
    record.priority = Priority::kDocument;
    record.bytes = growing_context_bytes(look_at_context(store, id).bytes, std::ssize(context.keys),
                                         std::ssize(record.images));
    ++moved;
  }
  if (moved > 0 && data.path() != store.path())
    warn(fmt::format("saved conversations have moved out of the cache, to {}",
                     (data.path() / kSavedFolder).string()));
}

}  // namespace longreach::storage
