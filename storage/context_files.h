#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "storage/file.h"

// The files that are named after a context. docs/store-format.md says which one has which.
namespace longreach::storage {

using ContextId = std::uint64_t;

inline constexpr const char* kInputsFolder = "inputs";
inline constexpr const char* kUnfinishedInput = "inputs/unfinished.input";

std::filesystem::path context_file(std::string_view folder, ContextId id, std::string_view extension);
inline std::filesystem::path input_name(ContextId id) { return context_file(kInputsFolder, id, "input"); }
inline std::filesystem::path keys_name(ContextId id) { return context_file(kInputsFolder, id, "keys"); }
inline std::filesystem::path images_name(ContextId id) { return context_file(kInputsFolder, id, "images"); }

// Those that have a file in that folder of the store. Other files there are passed over.
std::set<ContextId> list_contexts(const Folder& folder, std::string_view name = kInputsFolder);

struct ContextFiles {
  std::int64_t bytes = 0;
  bool in_use = false;  // A running command holds one of them.
};

ContextFiles look_at_context(const Folder& folder, ContextId id, std::string_view name = kInputsFolder);
// It is durable once that folder is synced.
void remove_context(const Folder& folder, ContextId id, std::string_view name = kInputsFolder);

// The bytes of a small file. One that is missing has none.
std::string read_whole(const Folder& folder, const std::filesystem::path& name);

}  // namespace longreach::storage
