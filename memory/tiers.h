#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "kernels/device.h"
#include "memory/error.h"
#include "memory/layout.h"
#include "storage/chain.h"

namespace longreach::memory {

// The pools of a device that has memory of its own.
struct DeviceSlots {
  std::int64_t blocks = 0;
  std::int64_t sketches = 0;
  // If so, they evict nothing, and the host's pools only pass on what comes from the disk.
  bool hold_all = false;
  std::int64_t resident_pages = 0;  // How many whole pages may stay pinned there, beside any other fetch.
};

struct TierSizes {
  std::int64_t block_slots = 0;
  std::int64_t sketch_slots = 0;  // A slot holds one layer of one page, all heads.
  // For pages that belong to no chain. With 0, those never touch the disk, so one tier evicts nothing.
  std::int64_t spill_bytes = 0;
  std::int64_t kept_bytes = 0;  // For chains. With 0, there can be none.
  DeviceSlots device;
  bool lazy = false;  // Whether the pools may well stay empty, so that their memory is touched only for use.
  bool spills_to_ram = false;  // Whether `spill_bytes` are of RAM, beside a disk that is full or read-only.
  std::int64_t unfinished_writes = 1;  // The most that may wait for finish_writes().
  // If above 0, and the device shares the host's memory, chains share what is cached of a page that they have
  // in common. That of so many pages outlasts their handles, for as long as nothing else needs the slots.
  std::int64_t idle_pages = 0;

  std::int64_t spill_disk_bytes() const { return spills_to_ram ? 0 : spill_bytes; }
  std::int64_t disk_bytes() const { return spill_disk_bytes() + kept_bytes; }
};

// An upper bound on all the RAM that Tiers uses while `pages` pages are alive, and while the live fetches
// together hold no more than two requests for each slot of the host.
std::int64_t tier_ram_bytes(const PageLayout& layout, const TierSizes& sizes, std::int64_t pages);

struct StoredPage;

// A shared handle on an immutable page, or on none. When the last one goes, the page's slots are reused, and
// its room on disk too unless it is in a chain.
class Page {
 public:
  Page() = default;

  explicit operator bool() const { return stored_ != nullptr; }
  // Whether a read of it has failed since it was last written.
  bool damaged() const;
  // Whether its write has proved to hold a value that is not finite, and so was kept off the disk.
  bool not_finite() const;
  // No page of these tiers with other bytes ever has the same.
  std::uint64_t id() const;

 private:
  friend class Tiers;
  explicit Page(std::shared_ptr<StoredPage> stored) : stored_(std::move(stored)) {}

  std::shared_ptr<StoredPage> stored_;
};

struct BlockRequest {
  const Page* page = nullptr;
  std::int32_t head = 0;
  std::int32_t block = 0;  // Within the page.
};

// Pins what one fetch asked for, even if its pages go. It may be destroyed without a wait(), or while
// operations that read its addresses are still queued on the compute stream.
class Fetch {
 public:
  Fetch();
  Fetch(Fetch&&) noexcept;
  Fetch& operator=(Fetch&&) noexcept;
  ~Fetch();

  // The addresses on the device, in the order of the requests, once all their bytes are checked, and
  // will be there before any operation that is queued next. Throws storage::DamageError, on every call, if
  // any are not.
  std::span<const std::byte* const> wait();

 private:
  friend class Tiers;
  struct State;

  std::unique_ptr<State> state_;
};

struct TierStats {
  std::int64_t ram_bytes = 0;  // Of the slots in use, in both pools.
  std::int64_t ram_capacity = 0;
  std::int64_t disk_bytes = 0;  // Of the live pages.
  std::int64_t disk_capacity = 0;
  std::int64_t disk_read_bytes = 0;
  std::int64_t device_bytes = 0;
  std::int64_t device_capacity = 0;
  std::int64_t uploaded_bytes = 0;
  // Of blocks in RAM, which sees only what the device misses. One that is already on its way is a hit.
  std::int64_t hits = 0;
  std::int64_t misses = 0;
  std::int64_t sketch_hits = 0;
  std::int64_t sketch_misses = 0;
  std::int64_t device_hits = 0;  // Of blocks.
  std::int64_t device_misses = 0;

  TierStats& operator+=(const TierStats& other);
};

// Keeps pages on disk, and caches their blocks and sketches in host memory and, if the device cannot read
// that, in the device's too. One thread at a time drives it, its pages and its fetches, all of which it must
// outlive. It stays usable after any exception but the device's.
class Tiers {
 public:
  // If it needs the disk, it prepares `folder`, which must outlive it, and calls `warn` once for each
  // fall-back that it takes. Throws storage::StoreError.
  Tiers(kernels::Device& device, const PageLayout& layout, TierSizes sizes, storage::Folder& folder,
        const storage::Warn& warn);
  ~Tiers();

  // A page of a chain whose bodies are page_disk_bytes(). Unless the chain found it, write() it first.
  Page open(std::shared_ptr<storage::Chain> chain, std::int64_t index);
  // Hands a page, with all that is cached of it, to a chain that has found it at the same index. Between two
  // chains it belongs to none, and must not be used. Call settle() first.
  void hand_over(const Page& page, std::shared_ptr<storage::Chain> chain);
  // A page that lasts as long as its handles, written as by write(). Throws storage::StoreError at the cap.
  Page add(const std::byte* blocks, const std::byte* sketches, const std::int32_t* not_finite = nullptr);
  // Copies a page out of device memory, after the work queued so far, and writes it behind. A page is written
  // again only to repair it, with the same bytes, and while no fetch holds any of it. Throws
  // storage::StoreError once for an earlier write that failed, and CapacityError if nothing can be evicted
  // and the pools are full. `not_finite` is a flag in device memory.
  void write(const Page& page, const std::byte* blocks, const std::byte* sketches,
             const std::int32_t* not_finite = nullptr);
  // Beside a device with memory of its own, write() only queues its copies. This waits for them and does the
  // host's part, so call it once the device has other work. Whatever needs that part does it too.
  void finish_writes();
  // Pins the host's memory that has come into use. It may wait for every GPU.
  void pin_memory();

  // Waits for the queued writes, and throws storage::StoreError if one failed and write() has not said so.
  void flush();
  // Waits for the queued writes and reads, and leaves their failures for later calls to report.
  void settle();

  // Both start reading all that they miss and return at once. They throw CapacityError if that takes more
  // slots than are unpinned, and storage::StoreError on a miss in a page whose write failed. Blocks take no
  // sketch slots.
  Fetch fetch_blocks(std::int64_t layer, std::span<const BlockRequest> requests);
  Fetch fetch_sketches(std::int64_t layer, std::span<const Page> pages);

  // Whether fetches of all of the page would miss nothing.
  bool is_on_device(const Page& page) const;

  TierStats stats() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace longreach::memory
