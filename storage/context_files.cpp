#include "storage/context_files.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "storage/codec.h"

namespace longreach::storage {
namespace {

// Texts come first, so that a removal that is cut short has taken what matters most.
constexpr const char* kExtensions[] = {"input", "journal", "damaged", "keys", "images"};

}  // namespace

std::filesystem::path context_file(std::string_view folder, ContextId id, std::string_view extension) {
  return fmt::format("{}/{:016x}.{}", folder, id, extension);
}

std::set<ContextId> list_contexts(const Folder& folder, std::string_view name) {
  std::set<ContextId> ids;
  for (const std::string& file : folder.list(name)) {
    ContextId id = 0;
    std::from_chars(file.data(), file.data() + file.size(), id, 16);
    const auto is_file = [&](const char* extension) {
      return context_file(name, id, extension).filename() == file;
    };
    if (std::ranges::any_of(kExtensions, is_file)) ids.insert(id);
  }
  return ids;
}

ContextFiles look_at_context(const Folder& folder, ContextId id, std::string_view name) {
  ContextFiles files;
  for (const char* extension : kExtensions) {
    if (const auto file = File::open_if_present(folder, context_file(name, id, extension), O_RDONLY)) {
      files.bytes += file->size();
      files.in_use |= file->held() > 0;
    }
  }
  return files;
}

void remove_context(const Folder& folder, ContextId id, std::string_view name) {
  for (const char* extension : kExtensions) folder.remove(context_file(name, id, extension));
}

std::string read_whole(const Folder& folder, const std::filesystem::path& name) {
  const std::optional<File> file = File::open_if_present(folder, name, O_RDONLY);
  std::string bytes(file ? file->size() : 0, '\0');
  if (file) file->read(room_of(bytes), 0);
  return bytes;
}

}  // namespace longreach::storage
