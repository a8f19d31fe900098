#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>
#include <system_error>

#include "storage/error.h"
#include "storage/file_system.h"

namespace longreach::storage {

// Addresses, sizes and offsets are multiples of this, which direct I/O accepts on every disk.
inline constexpr std::int64_t kSectorBytes = 4096;

struct alignas(kSectorBytes) Sector {
  std::byte bytes[kSectorBytes];
};

using Warn = std::function<void(std::string_view)>;

// The store's folder, and how files are opened in it. It is immutable, and must outlive its files.
class Folder {
 public:
  // Makes the folder, private to its owner, and tries a write and a read there: direct, or else buffered
  // with a warning. Throws StoreError if neither works.
  Folder(FileSystem& file_system, std::filesystem::path path, const Warn& warn);
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  FileSystem& file_system() const { return file_system_; }
  const std::filesystem::path& path() const { return path_; }
  bool direct() const { return direct_; }

  StoreError write_error(std::error_code cause) const;
  StoreError read_error(std::error_code cause) const;
  DamageError damage_error(std::string_view what) const;

 private:
  void probe() const;

  FileSystem& file_system_;
  std::filesystem::path path_;
  bool direct_ = true;
};

// A file with no name, whose room comes back however the process ends. Any thread may read and write it.
class File {
 public:
  // Throws StoreError.
  explicit File(const Folder& folder);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }

  // Both go on after interruptions and short transfers.
  [[nodiscard]] std::error_code write(std::span<const std::byte> bytes, std::int64_t offset) const;
  // Throws DamageError if the file ends too soon, and StoreError for any other failure.
  void read(std::span<const iovec> parts, std::int64_t offset) const;

 private:
  const Folder& folder_;
  int descriptor_;
};

}  // namespace longreach::storage
