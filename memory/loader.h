#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <exception>
#include <memory>
#include <vector>

#include "kernels/buffer.h"
#include "memory/stored_page.h"
#include "storage/read_queue.h"

namespace longreach::memory {

// Fills claimed slots from the disk, checks them, and publishes or fails each. Until then it pins the slot
// and keeps its page alive, so whoever asked may go away. One thread at a time drives it.
class Loader {
 public:
  Loader(const PageFormat& format, const storage::Folder& folder, const storage::Warn& warn);

  // The most RAM that it takes for pools of `slots` in all.
  static std::int64_t ram_bytes(const PageFormat& format, std::int64_t slots);

  // Queues an item whose slot has been claimed. Items that come in the order of their keys are merged.
  void add(const std::shared_ptr<StoredPage>& page, const LayerFormat& layer, std::int64_t item);
  // Starts, as one batch, all the queued items that the read queue has room for. The rest follow in await().
  void submit();
  // Waits until a pinned slot is no longer being filled, and returns why it failed, if it did.
  std::exception_ptr await(const SlotPool& pool, Slot slot);
  void drain();

  std::int64_t read_bytes() const { return read_bytes_; }

 private:
  // From 256 KiB for common heads, where a longer read gains little. Runs never cross a multiple of it, so
  // the checksums of one lie in one sector.
  static constexpr std::int64_t kRunBlocks = 32;
  static_assert(storage::kSectorBytes % (kRunBlocks * storage::kChecksumBytes) == 0);

  // Blocks that are not whole sectors are read into a buffer of their load, and copied to their slots. Their
  // runs are shorter, to keep those buffers small.
  static constexpr std::int64_t kCopiedRunBlocks = 4;
  static std::int64_t buffer_bytes(const PageFormat& format);

  // One record, or neighbouring blocks.
  struct Run {
    std::shared_ptr<StoredPage> page;
    const LayerFormat* layer = nullptr;
    std::int32_t first = 0;
    std::int32_t count = 0;
  };

  // A run under way.
  struct Load {
    Run run;
    std::array<Slot, kRunBlocks> slots;
    std::array<iovec, kRunBlocks> parts;
    iovec checksums;  // Budget for the sector of the record that holds the checksums of the run's blocks.
    std::byte* buffer = nullptr;
    storage::Read items_read;
    storage::Read checksums_read;
    int reads_left = 0;
    std::exception_ptr error;
  };

  bool copies(const Run& run) const { return buffers_.size() > 0 && run.first != kRecordItem; }
  // Waits for one read, of which there must be some under way.
  void step();
  void start(Load& load);
  void gather_checksums(Load& load);
  void push(Load& load, const storage::Read& read);
  void finish(Load& load);
  std::exception_ptr verify(const Load& load, std::int64_t item, const std::byte* data) const;

  const storage::Folder& folder_;
  std::deque<Run> backlog_;
  kernels::Buffer sectors_;
  kernels::Buffer buffers_;
  std::vector<Load> loads_;
  std::vector<Load*> idle_;
  std::int64_t outstanding_ = 0;
  std::int64_t read_bytes_ = 0;
  std::unique_ptr<storage::ReadQueue> queue_;  // Last, so that its reads end before the loads go.
};

}  // namespace longreach::memory
