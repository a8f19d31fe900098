#include "storage/folder.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "storage/segment.h"

namespace longreach::storage {

Folder::Folder(std::filesystem::path path, FileSystem& file_system)
    : file_system_(file_system), path_(std::move(path)) {}

void Folder::prepare(const Warn& warn) {
  make({});
  direct_ = true;
  std::optional<StoreError> failure;
  try {
    return probe();
  } catch (const StoreError& error) {
    direct_ = false;
    failure = error;
  }
  // Eviction may yet make room, and what a store has needs none.
  const bool readable = failure->disk_full() || (failure->unwritable() && !list(kSegmentsFolder).empty());
  if (!readable) probe();
  if (warn) {
    warn(fmt::format("direct I/O {} in {}, so the store goes through the page cache",
                     !readable              ? "does not work"
                     : failure->disk_full() ? "could not be tried on the full disk"
                                            : "could not be tried on the read-only disk",
                     path_.string()));
  }
}

// Some file systems accept O_DIRECT when a file is opened, and then fail every transfer.
void Folder::probe() const {
  const File file(*this);
  Sector sector{};
  file.write(sector.bytes, 0);
  file.read(sector.bytes, 0);
}

int Folder::page_flags() const { return O_RDWR | (direct_ ? O_DIRECT : 0); }

void Folder::make(const std::filesystem::path& name) const {
  const std::filesystem::path whole = std::filesystem::absolute(name.empty() ? path_ : path_ / name);
  int result = file_system_.make_folder(whole);
  if (result == -ENOENT && whole.has_relative_path()) {
    make(whole.parent_path());
    result = file_system_.make_folder(whole);
  }
  if (result != -EEXIST) check(result);
}

std::vector<std::string> Folder::list(const std::filesystem::path& name) const {
  std::vector<std::string> names;
  if (const int result = file_system_.list(path_ / name, names); result != -ENOENT) check(result);
  std::ranges::sort(names);
  return names;
}

void Folder::rename(const std::filesystem::path& from, const std::filesystem::path& to) const {
  check(file_system_.rename(path_ / from, path_ / to));
}

void Folder::remove(const std::filesystem::path& name) const {
  if (const int result = file_system_.remove(path_ / name); result != -ENOENT) check(result);
}

void Folder::sync(const std::filesystem::path& name) const {
  const File folder(*this, name, O_RDONLY | O_DIRECTORY);
  // Some network file systems cannot sync a folder, and have no need to.
  if (const int result = file_system_.sync(folder.descriptor()); result != -EINVAL) check(result);
}

void Folder::sync_path() const {
  for (std::filesystem::path above = std::filesystem::absolute(path_); above.has_relative_path();) {
    above = above.parent_path();
    try {
      sync(above);
    } catch (const StoreError& error) {
      // Then the store did not make this folder, nor any above it.
      if (error.cause().value() == EACCES || error.cause().value() == EROFS) return;
      throw;
    }
  }
}

StoreError Folder::write_error(std::error_code cause) const {
  const bool full = StoreError("", cause).disk_full();
  return StoreError(fmt::format("cannot write to the store in {}: {}\n{}", path_.string(), cause.message(),
                                full ? "Free some space there, or choose a larger disk with --store."
                                     : "Check that folder and its disk, or choose another with --store."),
                    cause);
}

DamageError Folder::read_error(std::error_code cause) const {
  return DamageError(
      fmt::format("cannot read from the store in {}: {}\nCheck that disk, or choose another with --store.",
                  path_.string(), cause.message()),
      cause);
}

DamageError Folder::damage_error(std::string_view what) const {
  return DamageError(fmt::format(
      "the store in {} is damaged: {}\nRun again, and if it recurs choose another disk with --store.",
      path_.string(), what));
}

std::int64_t Folder::check(std::int64_t result) const {
  if (result < 0) throw write_error({static_cast<int>(-result), std::generic_category()});
  return result;
}

}  // namespace longreach::storage
