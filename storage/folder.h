#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "storage/error.h"
#include "storage/file_system.h"

namespace longreach::storage {

using Warn = std::function<void(std::string_view)>;

// The store's folder. Names are relative to it, and failures are StoreError. It must outlive its files. Once
// it is prepared, any thread may use it.
class Folder {
 public:
  // It does not touch the disk.
  explicit Folder(std::filesystem::path path, FileSystem& file_system = FileSystem::real());
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  // Makes the folder, and tries a write and a read there: direct, or else buffered with a warning.
  void prepare(const Warn& warn);

  FileSystem& file_system() const { return file_system_; }
  const std::filesystem::path& path() const { return path_; }
  // The flags for opening a file of pages.
  int page_flags() const;

  // Makes a folder and those that lead to it, private to their owner.
  void make(const std::filesystem::path& name) const;
  // Sorted. A missing folder has no names.
  std::vector<std::string> list(const std::filesystem::path& name) const;
  void rename(const std::filesystem::path& from, const std::filesystem::path& to) const;
  // It may be missing.
  void remove(const std::filesystem::path& name) const;
  // Makes the entries of a folder durable.
  void sync(const std::filesystem::path& name) const;
  // Makes the way to the store's folder durable, whichever command made it.
  void sync_path() const;

  StoreError write_error(std::error_code cause) const;
  DamageError read_error(std::error_code cause) const;
  DamageError damage_error(std::string_view what) const;
  // Returns the result of a call to the file system, unless it is a failure.
  std::int64_t check(std::int64_t result) const;

 private:
  void probe() const;

  FileSystem& file_system_;
  std::filesystem::path path_;
  bool direct_ = false;
};

}  // namespace longreach::storage
