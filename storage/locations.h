#pragma once

#include <filesystem>

namespace longreach::storage {

// $XDG_CACHE_HOME/longreach, or else ~/.cache/longreach. The program keeps its contexts there.
std::filesystem::path default_store();

// Where a store keeps what is the user's data, and no cache. For default_store(), spelled just so, that is
// $XDG_DATA_HOME/longreach, or else ~/.local/share/longreach. Any other store holds its own.
std::filesystem::path data_folder(const std::filesystem::path& store);

}  // namespace longreach::storage
