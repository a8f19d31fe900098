#include "storage/transaction.h"

#include <fmt/core.h>

#include "storage/context_files.h"
#include "storage/lock.h"

namespace longreach::storage {
namespace {

// Returns false if the disk is full or read-only, and the work can go on all the same.
bool try_rebuild(const Folder& folder, Work work) try {
  Catalogue::rebuild(folder);
  return true;
} catch (const StoreError& error) {
  if (!error.unwritable() || work != Work::kHousekeeping) throw;
  return false;
}

}  // namespace

bool store_exists(const Folder& folder) { return read_marker(folder) || !list_contexts(folder).empty(); }

void transact(const Folder& folder, const Warn& warn, const std::function<void(const Transaction&)>& body,
              Work work) {
  read_marker(folder);  // A newer store is refused before anything is made in it.
  folder.make(kInputsFolder);
  folder.make(kSegmentsFolder);
  const File lock = lock_folder(folder, kInputsFolder, warn);

  std::optional<Marker> marker = read_marker(folder);
  if (!marker) {
    write_marker(folder, marker.emplace(Marker{.seed = random_number()}).seed);
    if (!list_contexts(folder).empty()) {
      warn(fmt::format("{} was missing or damaged, so stored texts will be read again when they are used",
                       (folder.path() / kMarkerName).string()));
    }
  }
  const auto run = [&] {
    Catalogue catalogue(folder);
    body({catalogue, *marker});
  };
  try {
    return run();
  } catch (const CatalogueError&) {
    if (!try_rebuild(folder, work)) {
      Catalogue catalogue(folder, Catalogue::Transient{});
      return body({catalogue, *marker});
    }
  }
  if (!list_contexts(folder).empty()) {
    warn(fmt::format("the catalogue of the store in {} was missing or damaged, and has been rebuilt",
                     folder.path().string()));
  }
  run();
}

}  // namespace longreach::storage
