#include "tools/documents/folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {

FolderListing list_folder(const std::string& path) {
  namespace fs = std::filesystem;
  FolderListing listing;
  const auto skip = [&](const fs::path& entry, std::string_view why) {
    listing.skipped.push_back(fmt::format("{} {}.", printable_line(entry.native()), why));
  };
  std::int64_t entries = 0;
  for (std::vector<fs::path> folders{path}; !folders.empty();) {
    const fs::path folder = std::move(folders.back());
    folders.pop_back();
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
      check_interrupt();
      if (++entries > kMostFolderEntries) {
        throw std::runtime_error(
            fmt::format("{} holds more than {} files. Give only the folders that matter.",
                        printable_line(path), format_count(kMostFolderEntries)));
      }
      std::error_code unknown;  // Reading it will say why.
      if (entry->path().filename().native().starts_with('.')) {
        ++listing.hidden;
      } else if (entry->is_directory(unknown)) {
        entry->is_symlink(unknown) ? skip(entry->path(), "is a link to a folder")
                                   : folders.push_back(entry->path());
      } else if (entry->is_other(unknown)) {
        skip(entry->path(), "is a pipe, a socket or a device");
      } else {
        listing.files.push_back(entry->path());
      }
    }
    if (error) skip(folder, "cannot be listed: " + error.message());
  }
  std::ranges::sort(listing.files, {},
                    [](const std::string& file) { return std::pair(lower_ascii(file), file); });
  std::ranges::sort(listing.skipped);
  return listing;
}

}  // namespace longreach::tools
