#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "memory/page_format.h"
#include "memory/slot_pool.h"
#include "storage/chain.h"
#include "storage/spill.h"

namespace longreach::memory {

// One tier's pools.
struct Tier {
  SlotPool blocks;
  SlotPool sketches;

  SlotPool& of(std::int64_t item) { return item == kRecordItem ? sketches : blocks; }
  void pin_slabs(kernels::Device& device) {
    blocks.pin_slabs(device);
    sketches.pin_slabs(device);
  }
  std::int64_t used_bytes() const { return blocks.used_bytes() + sketches.used_bytes(); }
  std::int64_t capacity_bytes() const { return blocks.capacity_bytes() + sketches.capacity_bytes(); }
};

// A slot of the host holds an item as the disk does. One of the device holds its payload alone.
struct Pools {
  PageFormat format;
  Tier host;
  Tier device;  // Empty where the device shares the host's memory.
  // Whether the host keeps the blocks that the device does not, so that their caches add up.
  bool exclusive = false;
  std::int64_t kept_pages = 0;  // Alive, and in a chain.
};

// All that RAM must hold for a page. Its items have consecutive keys, which no other page of the process ever
// has. It takes them out of the pools when it goes.
struct StoredPage {
  StoredPage(Pools& home, Key first, std::shared_ptr<storage::Chain> keeper = {}, std::int64_t position = 0)
      : pools(home), first_key(first), index(position) {
    join(std::move(keeper));
  }
  StoredPage(const StoredPage&) = delete;
  StoredPage& operator=(const StoredPage&) = delete;
  ~StoredPage() {
    forget();
    join(nullptr);
  }

  void join(std::shared_ptr<storage::Chain> keeper) {
    pools.kept_pages += (keeper ? 1 : 0) - (chain ? 1 : 0);
    chain = std::move(keeper);
  }

  Key key(const LayerFormat& layer, std::int64_t item) const { return first_key + layer.first_item + item; }
  void forget() const {
    for (const LayerFormat& layer : pools.format.layers) {
      for (std::int64_t item = 0; item < layer.items(); ++item) {
        for (Tier* tier : {&pools.host, &pools.device}) tier->of(item).erase(key(layer, item));
      }
    }
  }

  // Where its first item lies on disk, and that item's identity in its checksum.
  const storage::File& file() const { return chain ? chain->file(index) : extent.file(); }
  std::int64_t offset() const { return chain ? chain->body_offset(index) : extent.offset(); }
  std::uint64_t identity() const { return chain ? chain->identity(index) : first_key; }

  Pools& pools;
  Key first_key;
  // It is page `index` of a chain, or else spills to an extent, or else is never on disk.
  std::shared_ptr<storage::Chain> chain;
  std::int64_t index;
  storage::SpillSlot extent;
  const std::byte* staged = nullptr;  // The stored page in RAM, while its write is queued.
  int write_errno = 0;
  bool damaged = false;
  bool not_finite = false;
};

}  // namespace longreach::memory
