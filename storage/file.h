#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <system_error>

#include "storage/folder.h"

namespace longreach::storage {

// Addresses, sizes and offsets of pages are multiples of this, which direct I/O accepts on every disk.
inline constexpr std::int64_t kSectorBytes = 4096;
// A terabyte then takes 64 descriptors, well within the usual limit of 1,024.
inline constexpr std::int64_t kLargestFileBytes = std::int64_t{16} << 30;

struct alignas(kSectorBytes) Sector {
  std::byte bytes[kSectorBytes];
};

// An open file of the store, which any thread may use. Transfers go on after interruptions and short counts.
// A read that fails twice is a DamageError, and any other failure a StoreError.
class File {
 public:
  // A file for pages that has no name, so that its room comes back however the process ends.
  explicit File(const Folder& folder);
  // With the flags of open(2).
  File(const Folder& folder, const std::filesystem::path& name, int flags);
  static std::optional<File> open_if_present(const Folder& folder, const std::filesystem::path& name,
                                             int flags);
  // The same for writing, or else, where that is refused, for reading alone.
  static std::optional<File> open_for_update(const Folder& folder, const std::filesystem::path& name,
                                             int flags);
  // A file that has no name, and takes RAM in place of the folder's disk.
  static File in_ram(const Folder& folder);
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }

  [[nodiscard]] std::error_code try_write(std::span<const std::byte> bytes, std::int64_t offset) const;
  void write(std::span<const std::byte> bytes, std::int64_t offset) const;
  // The file must not end too soon.
  void read(std::span<const iovec> parts, std::int64_t offset) const;
  void read(std::span<std::byte> bytes, std::int64_t offset) const;

  std::int64_t size() const { return folder_.check(system().size(descriptor_)); }
  void resize(std::int64_t size) const { folder_.check(system().resize(descriptor_, size)); }
  void sync() const { folder_.check(system().sync(descriptor_)); }

  // Tells others that the first `bytes` are in use, until this is closed.
  void hold(std::int64_t bytes) const { folder_.check(system().hold(descriptor_, bytes)); }
  // How many bytes others hold.
  std::int64_t held() const { return folder_.check(system().held(descriptor_)); }

 private:
  File(const Folder& folder, int opened);
  FileSystem& system() const { return folder_.file_system(); }

  const Folder& folder_;
  int descriptor_;
};

}  // namespace longreach::storage
