#pragma once

#include <cstdint>
#include <functional>

#include "storage/catalogue.h"
#include "storage/marker.h"

namespace longreach::storage {

// Whether a store has been made in the folder. Throws StoreError if it has a newer format.
bool store_exists(const Folder& folder);

struct Transaction {
  Catalogue& catalogue;
  Marker marker;
};

enum class Work {
  kAny,
  kHousekeeping,  // It names no page, and so can do without a catalogue if the disk has no room to rebuild
                  // one.
};

// Runs `body` with the store to itself, among all threads and processes; so it must be short. The store is
// made if need be. If the catalogue fails, it is rebuilt, with a warning, and `body` runs once more.
void transact(const Folder& folder, const Warn& warn, const std::function<void(const Transaction&)>& body,
              Work work = Work::kAny);

}  // namespace longreach::storage
