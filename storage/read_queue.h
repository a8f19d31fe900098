#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>

#include "storage/file.h"

namespace longreach::storage {

// Reads one stretch of a file into scattered memory.
struct Read {
  const File* file = nullptr;
  std::int64_t offset = 0;
  std::span<const iovec> parts;
  std::int64_t tag = 0;  // The caller's own.

  std::int64_t size() const;
};

struct Completion {
  const Read* read = nullptr;
  std::int64_t result = 0;  // The bytes read, or -errno.

  // Makes a read that fell short or failed again, on the calling thread. Throws as File::read does.
  void finish() const;
};

// Runs reads side by side for the one thread that drives it. A Read and all that it names must last until
// wait() returns it, or until the queue is destroyed, which waits for the reads that have begun.
class ReadQueue {
 public:
  // Enough to keep an NVMe drive busy, and its ring fits in the 64 KiB that a process may always lock.
  static constexpr std::int64_t kDepth = 256;

  virtual ~ReadQueue() = default;

  // Fewer than kDepth reads must be outstanding.
  virtual void push(const Read& read) = 0;
  // Starts the reads pushed so far, as one batch.
  virtual void submit() = 0;
  // Waits for any outstanding read, of which there must be one.
  virtual Completion wait() = 0;
};

// A queue on io_uring, or, with a warning, on threads if that is refused.
std::unique_ptr<ReadQueue> open_read_queue(FileSystem& file_system, const Warn& warn);

// Throws std::system_error if io_uring is refused.
std::unique_ptr<ReadQueue> make_ring_queue();

}  // namespace longreach::storage
