#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/device.h"
#include "memory/stored_page.h"
#include "storage/file.h"
#include "storage/write_queue.h"

namespace longreach::memory {

// Writes whole pages behind the computation, from staging buffers that it owns. Only the driving thread
// touches the pages: a write's outcome reaches its page in the next call here.
class PageWriter {
 public:
  static constexpr std::int64_t kBuffers = storage::WriteQueue::kDepth;

  PageWriter(kernels::Device& device, const storage::Folder& folder, std::int64_t page_bytes);

  static std::int64_t ram_bytes(std::int64_t page_bytes) {
    return kBuffers * (storage::kPageHeaderBytes + page_bytes);
  }

  // Waits for a free buffer, in which to lay out the next page. Like flush(), it throws storage::StoreError
  // for a failed write of a live page, once.
  std::byte* stage();
  // Queues the buffer of the last stage() as the bytes of `page`.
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

  void retire_oldest();
  void report();

  const storage::Folder& folder_;
  std::int64_t page_bytes_;
  std::array<Staging, kBuffers> staging_;
  std::int64_t pushed_ = 0;
  std::weak_ptr<StoredPage> unreported_;
  storage::WriteQueue queue_;  // Last, so that its thread stops before the buffers go.
};

}  // namespace longreach::memory
