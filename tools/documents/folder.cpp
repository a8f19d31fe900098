#include "tools/documents/folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <stdexcept>

#include "tools/documents/globs.h"
#include "tools/documents/ignore_rules.h"
#include "tools/documents/open_file.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

namespace fs = std::filesystem;

class FolderWalk {
 public:
  FolderWalk(const std::string& path, const FolderFilter& filter)
      : typed_(path), root_(fs::canonical(path)), globs_(filter.include, filter.exclude) {
    list("", filter.no_ignore ? Rules() : IgnoreRules(root_));
  }

  FolderListing finish() && {
    while (!folders_.empty() && entries_ <= kMostFolderEntries) {
      const Folder folder = std::move(folders_.back());
      folders_.pop_back();
      enter(folder);
    }
    if (entries_ > kMostFolderEntries) {
      throw std::runtime_error(
          fmt::format("{} holds more than {} files. Give only the folders that matter, or use --exclude.",
                      printable_line(typed_.native()), format_count(kMostFolderEntries)));
    }
    follow_links();
    std::ranges::sort(listing_.files, {},
                      [](const std::string& file) { return std::pair(lower_ascii(file), file); });
    return std::move(listing_);
  }

 private:
  using enum SkippedEntries::Reason;
  using Rules = std::optional<IgnoreRules>;

  struct Folder {
    std::string name;
    Rules outer_rules;
  };

  // Without its rules, nothing in a folder is known to be safe to read.
  void enter(const Folder& folder) try {
    list(folder.name, folder.outer_rules ? folder.outer_rules->inside(root_ / folder.name) : Rules());
  } catch (const std::runtime_error&) {
    listing_.skipped.add(kUnreadable, folder.name + '/');
  }

  void list(const fs::path& folder, const Rules& rules) {
    std::error_code error;
    for (fs::directory_iterator entry(root_ / folder, error), end;
         !error && entry != end && entries_ <= kMostFolderEntries; entry.increment(error)) {
      check_interrupt();
      take(*entry, folder / entry->path().filename(), rules);
    }
    if (error) throw unreadable(typed_ / folder, error.value());
  }

  void take(const fs::directory_entry& entry, const fs::path& name, const Rules& rules) {
    std::error_code unknown;
    const fs::file_type type = entry.symlink_status(unknown).type();
    const bool is_folder = type == fs::file_type::directory;
    const auto skip = [&](SkippedEntries::Reason reason) {
      listing_.skipped.add(reason, name.native() + (is_folder ? "/" : ""));
    };
    if (name.filename().native().starts_with('.')) return skip(kHidden);
    if (globs_.rejects(typed_, name, is_folder)) return skip(kFiltered);
    if (rules && rules->ignores(entry.path(), is_folder)) return skip(kIgnored);
    ++entries_;
    if (is_folder) return folders_.push_back({name, rules});
    if (type == fs::file_type::symlink) return links_.push_back(name);
    if (type != fs::file_type::regular) return skip(kUnreadable);
    listing_.files.push_back(name);
  }

  // A link is followed only to a file that is read anyway, so it leads around no rule.
  void follow_links() {
    std::vector<std::string>& files = listing_.files;
    std::ranges::sort(files);
    const auto regular_files = std::ssize(files);
    for (std::string& link : links_) {
      std::error_code dangling;
      const std::string target = fs::canonical(root_ / link, dangling).lexically_relative(root_);
      if (std::binary_search(files.begin(), files.begin() + regular_files, target)) {
        files.push_back(std::move(link));
      } else {
        listing_.skipped.add(kLink, std::move(link));
      }
    }
  }

  fs::path typed_;
  fs::path root_;  // Its real path. All names are relative to it.
  GlobFilter globs_;
  std::vector<Folder> folders_;  // Still to be listed.
  std::vector<std::string> links_;
  std::int64_t entries_ = 0;
  FolderListing listing_;
};

}  // namespace

FolderListing list_folder(const std::string& path, const FolderFilter& filter) {
  return FolderWalk(path, filter).finish();
}

}  // namespace longreach::tools
