#pragma once

#include "storage/inventory.h"
#include "storage/marker.h"

// From format 1, which kept saved conversations among the inputs. Each step can be killed and done again.
namespace longreach::storage {

// Marks the store as of this format, so that older programs leave it alone, and takes over the times of use.
// Throws StoreError, with the cause EBUSY, while one of them has a context open.
void upgrade(Inventory& inventory, Catalogue& catalogue, const Marker& marker);

// Makes a journal in the data folder of each idle input that has a name. Its pages stay. One that cannot be
// moved stays as it is, with a warning.
void move_saved_inputs(Inventory& inventory, const Warn& warn);

// A store that has become the default one hands its journals to the data folder, but for those that are open.
void move_saved_journals(const Folder& store, const Warn& warn);

}  // namespace longreach::storage
