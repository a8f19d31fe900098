#pragma once

#include "storage/file.h"

namespace longreach::storage {

// Locks one of the store's folders against all threads and processes, until the result is closed. It warns
// after 5 s of waiting, and throws StoreError after 120 s.
File lock_folder(const Folder& folder, const std::filesystem::path& name, const Warn& warn);

}  // namespace longreach::storage
