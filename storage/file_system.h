#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace longreach::storage {

class ReadQueue;

// The one seam between the store, RocksDB included, and the operating system. Tests override it to slow it,
// fail it and cut its power. Any thread may call it. Results are those of the system calls, with -errno for a
// failure. What it creates is private to its owner.
class FileSystem {
 public:
  static FileSystem& real();

  virtual ~FileSystem() = default;

  virtual int open(const std::filesystem::path& path, int flags);
  virtual void close(int descriptor);
  virtual std::int64_t write(int descriptor, std::span<const std::byte> bytes, std::int64_t offset);
  virtual std::int64_t read(int descriptor, std::span<const iovec> parts, std::int64_t offset);
  virtual std::int64_t size(int descriptor);
  virtual int resize(int descriptor, std::int64_t size);
  // Makes a file's bytes and size durable, or a folder's entries.
  virtual int sync(int descriptor);

  virtual int make_folder(const std::filesystem::path& path);
  virtual int list(const std::filesystem::path& folder, std::vector<std::string>& names);
  virtual int rename(const std::filesystem::path& from, const std::filesystem::path& to);
  virtual int remove(const std::filesystem::path& path);

  // Locks belong to a descriptor, and end with it. None of these waits.
  // An exclusive lock, or -EWOULDBLOCK.
  virtual int lock(int descriptor);
  // A shared lock on the first `bytes` of a file, and on no more.
  virtual int hold(int descriptor, std::int64_t bytes);
  // The most bytes that any other descriptor holds.
  virtual std::int64_t held(int descriptor);

  // Throws std::system_error if io_uring is refused.
  virtual std::unique_ptr<ReadQueue> open_ring();
};

}  // namespace longreach::storage
