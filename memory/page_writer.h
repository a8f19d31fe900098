#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "kernels/device.h"
#include "memory/stored_page.h"
#include "storage/file.h"
#include "storage/write_queue.h"

namespace longreach::memory {

// Writes whole pages behind the computation, from staging buffers that it owns. Only the driving thread
// touches the pages: a write's outcome reaches its page in the next call here.
class PageWriter {
 public:
  // Up to `staged` pages at a time lie between stage() and write().
  PageWriter(kernels::Device& device, const storage::Folder& folder, std::int64_t page_bytes,
             std::int64_t staged);

  static std::int64_t ram_bytes(std::int64_t page_bytes, std::int64_t staged) {
    return buffer_count(staged) * (storage::kPageHeaderBytes + page_bytes);
  }

  // Waits for a free buffer, in which to lay out the next page. Like flush(), it throws storage::StoreError
  // for a failed write of a live page, once.
  std::byte* stage();
  // Queues the buffer that was staged first as the bytes of `page`, or drops it if that is null.
  void write(const std::shared_ptr<StoredPage>& page);
  void flush();

  // Takes in the outcomes that are known, without waiting.
  void poll();
  // Waits for all the outcomes, and takes them in.
  void drain();
  // Throws storage::StoreError if the write of `page` is known to have failed.
  void check(const StoredPage& page) const;

 private:
  struct Staging {
    kernels::Buffer buffer;  // Budget for a header, and then the page.
    std::weak_ptr<StoredPage> page;

    std::byte* body() const { return buffer.data() + storage::kPageHeaderBytes; }
  };

  static std::int64_t buffer_count(std::int64_t staged) { return storage::WriteQueue::kDepth + staged - 1; }
  void retire_oldest();
  void report();

  const storage::Folder& folder_;
  std::int64_t page_bytes_;
  std::vector<Staging> free_;
  std::deque<Staging> staged_;
  std::deque<Staging> queued_;
  std::weak_ptr<StoredPage> unreported_;
  storage::WriteQueue queue_;  // Last, so that its thread stops before the buffers go.
};

}  // namespace longreach::memory
