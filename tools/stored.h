#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/store.h"

// How users name what is in the store.
namespace longreach::tools {

std::string id_of(const StoredContext& context);
// Whether that is its id, or enough of the start.
bool has_id(const StoredContext& context, const std::string& target);
// Each once, in order.
std::vector<std::string> files_of(const StoredContext& context);

// Of `all` in a store, those that have this name, or else this file or one below this folder, or else the one
// whose id starts so. Throws std::runtime_error rather than return none.
std::vector<StoredContext> find_contexts(const std::string& target, const std::vector<StoredContext>& all,
                                         const std::filesystem::path& store);

}  // namespace longreach::tools
