#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "kernels/device.h"
#include "memory/error.h"
#include "memory/layout.h"
#include "storage/error.h"
#include "storage/file_system.h"

namespace longreach::memory {

struct TierSizes {
  std::int64_t block_slots = 0;
  std::int64_t sketch_slots = 0;  // A slot holds one layer of one page, all heads.
  std::int64_t disk_bytes = 0;    // With 0, the disk is never touched and nothing is evicted.
};

// An upper bound on all the RAM that Tiers uses while `pages` pages are alive, and while the live fetches
// together hold no more than two requests for each slot.
std::int64_t tier_ram_bytes(const PageLayout& layout, const TierSizes& sizes, std::int64_t pages);

struct StoredPage;

// A shared handle on an immutable page, or on none. When the last one goes, the page's slots and its room on
// disk are reused.
class Page {
 public:
  Page() = default;

  explicit operator bool() const { return stored_ != nullptr; }
  bool operator==(const Page&) const = default;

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

  // The addresses, in the order of the requests, once all their bytes are there and checked. Throws
  // storage::DamageError or storage::StoreError, on every call, if any are not.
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
  std::int64_t hits = 0;  // Of blocks. One that is already on its way is a hit.
  std::int64_t misses = 0;
  std::int64_t sketch_hits = 0;
  std::int64_t sketch_misses = 0;
};

// Keeps pages in a temporary store, and caches their blocks and sketches in host memory, which the device
// must be able to read. One thread at a time drives it, its pages and its fetches, all of which it must
// outlive. It stays usable after any exception.
class Tiers {
 public:
  // Tries the store out, and calls `warn` once for each fall-back that it takes. Throws storage::StoreError.
  Tiers(kernels::Device& device, const PageLayout& layout, TierSizes sizes,
        const std::filesystem::path& store, const std::function<void(std::string_view)>& warn,
        storage::FileSystem& file_system = storage::FileSystem::real());
  ~Tiers();

  // Copies a page out of device memory, after the work queued so far, and writes it behind. Throws
  // storage::StoreError if the store is at its cap, or once for an earlier write that failed; without a
  // store, CapacityError if the pools are full.
  Page add(const std::byte* blocks, const std::byte* sketches);

  // Waits for the queued writes, and throws storage::StoreError if one failed and add() has not said so.
  void flush();

  // Both start reading all that they miss and return at once. They throw CapacityError if that takes more
  // slots than are unpinned, and storage::StoreError on a miss in a page whose write failed. Blocks take no
  // sketch slots.
  Fetch fetch_blocks(std::int64_t layer, std::span<const BlockRequest> requests);
  Fetch fetch_sketches(std::int64_t layer, std::span<const Page> pages);

  TierStats stats() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace longreach::memory
