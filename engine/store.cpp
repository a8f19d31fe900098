#include "engine/store.h"

#include "storage/locations.h"

namespace longreach {

std::filesystem::path default_store() { return storage::default_store(); }

}  // namespace longreach
