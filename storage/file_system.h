#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace longreach::storage {

class ReadQueue;

// The one seam between the store and the operating system, which tests override to slow it and fail it.
// Any thread may call it. Results are those of the system calls, with -errno for a failure.
class FileSystem {
 public:
  static FileSystem& real();

  virtual ~FileSystem() = default;

  // A file that this creates is private to its owner.
  virtual int open(const std::filesystem::path& path, int flags);
  virtual std::int64_t write(int descriptor, std::span<const std::byte> bytes, std::int64_t offset);
  virtual std::int64_t read(int descriptor, std::span<const iovec> parts, std::int64_t offset);
  // Throws std::system_error if io_uring is refused.
  virtual std::unique_ptr<ReadQueue> open_ring();
};

}  // namespace longreach::storage
