#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>

#include "kernels/buffer.h"
#include "storage/file.h"

namespace longreach::memory {

inline constexpr std::int64_t kHugePageBytes = 2 << 20;

// As kernels::map_host_memory(), in whole huge pages and starting at one.
kernels::Buffer map_huge_pages(std::int64_t size);

// Makes some of that memory fresh again: zeros, writable and not resident. Throws std::bad_alloc.
void reset_pages(std::span<std::byte> memory);

// Puts the page cache's pages of a file in the place of some memory, for reading, and later copies them into
// pages of the process's own. Threads may read throughout, and see no change.
//
// A mapped file that is written to changes under its reader, and one that is cut raises SIGBUS. So this holds
// a lease (fcntl's F_SETLEASE), by which whoever opens the file for writing waits until the copy is made.
class MappedFile {
 public:
  // `memory` is from map_huge_pages(), and must outlive the result. The copy starts once `stay` is over, or
  // the file is wanted. Returns null, with the memory fresh, if the file is too short or the system refuses.
  static std::unique_ptr<MappedFile> map(std::shared_ptr<const storage::File> file,
                                         std::span<std::byte> memory, std::chrono::milliseconds stay);
  // The memory must not be read afterwards.
  ~MappedFile() = default;

  // Call it before a part is first read. Returns false if the disk fails, where a read would raise SIGBUS.
  static bool fetch(std::span<std::byte> part);
  // What is not yet copied. The system counts it as free.
  std::int64_t mapped_bytes() const { return mapped_bytes_; }

 private:
  MappedFile(std::shared_ptr<const storage::File> file, std::span<std::byte> memory,
             std::chrono::milliseconds stay);
  void watch(const std::stop_token& stop, std::chrono::milliseconds stay);
  bool copy_next();

  std::shared_ptr<const storage::File> file_;
  std::span<std::byte> memory_;
  std::atomic<std::int64_t> mapped_bytes_;
  std::jthread watcher_;
};

}  // namespace longreach::memory
