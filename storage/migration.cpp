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

void copy_file(const Folder& store, const std::filesystem::path& from, const Shelf& shelf,
               const std::filesystem::path& to) {
  const File copy(shelf.folder, shelf.unfinished(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  copy.write(bytes_of(read_whole(store, from)), 0);
  shelf.publish(copy, to);
}

// What could not be read of it may yet be of use to its owner.
void keep_damaged(const Folder& store, const Shelf& shelf, ContextId id, const Warn& warn) {
  const std::filesystem::path name = context_file(shelf.name, id, "damaged");
  copy_file(store, input_name(id), shelf, name);
  warn(fmt::format(
      "a saved conversation was damaged, and goes on without the damaged parts. {} has it as it was",
      (shelf.folder.path() / name).string()));
}

void warn_of_move(const Folder& data, const Warn& warn) {
  warn(fmt::format("saved conversations have moved out of the cache, to {}",
                   (data.path() / kSavedFolder).string()));
}

void warn_of_stay(const Folder& store, const StoreError& error, const Warn& warn) {
  warn(fmt::format("a saved conversation stays in {} for now: {}", store.path().string(), error.what()));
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
      warn_of_stay(store, error, warn);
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
  if (moved > 0 && data.path() != store.path()) warn_of_move(data, warn);
}

void move_saved_journals(const Folder& store, const Warn& warn) {
  const Folder data(data_folder(store.path()), store.file_system());
  if (data.path() == store.path() || list_contexts(store, kSavedFolder).empty()) return;
  const Shelf from{store, kSavedFolder};
  const Shelf to{data, kSavedFolder};
  try {
    to.folder.make(to.name);
    std::error_code unknown;
    if (std::filesystem::equivalent(store.path() / from.name, data.path() / to.name, unknown)) return;
    const File from_lock = from.lock(warn);
    const File to_lock = to.lock(warn);
    bool moved = false;
    for (const ContextId id : list_contexts(store, from.name)) {
      if (look_at_context(store, id, from.name).in_use ||
          !File::open_if_present(store, from.file(id), O_RDONLY))
        continue;
      const std::string there = read_whole(data, to.file(id));
      // Two versions of one conversation both stay.
      if (!there.starts_with(read_whole(store, from.file(id))))
        copy_file(store, from.file(id), to, to.file(there.empty() ? id : random_number()));
      data.sync(to.name);
      store.remove(from.file(id));
      moved = true;
    }
    if (moved) warn_of_move(data, warn);
  } catch (const StoreError& error) {
    warn_of_stay(store, error, warn);
  }
}

}  // namespace longreach::storage
