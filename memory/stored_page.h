#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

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

struct PageItems;

// A slot of the host holds an item as the disk does. One of the device holds its payload alone.
struct Pools {
  PageFormat format;
  Tier host;
  Tier device;  // Empty where the device shares the host's memory.
  // Whether the host keeps the blocks that the device does not, so that their caches add up.
  bool exclusive = false;
  std::int64_t kept_pages = 0;  // Alive, and in a chain.
  std::int64_t most_idle = 0;
  std::map<std::uint64_t, std::weak_ptr<PageItems>> by_identity;
  // Those that no page has any more, oldest first. It is last, since they leave the others as they go.
  std::deque<std::shared_ptr<PageItems>> idle;
};

// What the pools have of a page. Its items have consecutive keys, which no others of the process ever have.
// It takes them out of the pools when it goes. With an identity, it serves that page in any chain.
struct PageItems {
  PageItems(Pools& home, Key first, std::optional<std::uint64_t> name = {})
      : pools(home), first_key(first), identity(name) {}
  PageItems(const PageItems&) = delete;
  PageItems& operator=(const PageItems&) = delete;
  ~PageItems() {
    forget();
    if (identity) pools.by_identity.erase(*identity);
  }

  void forget() const {
    for (const LayerFormat& layer : pools.format.layers) {
      for (std::int64_t item = 0; item < layer.items(); ++item) {
        for (Tier* tier : {&pools.host, &pools.device})
          tier->of(item).erase(first_key + layer.first_item + item);
      }
    }
  }

  Pools& pools;
  Key first_key;
  std::optional<std::uint64_t> identity;
  bool damaged = false;
};

// All else that RAM must hold for a page.
struct StoredPage {
  explicit StoredPage(std::shared_ptr<PageItems> cached, std::shared_ptr<storage::Chain> keeper = {},
                      std::int64_t position = 0)
      : pools(cached->pools), first_key(cached->first_key), items(std::move(cached)), index(position) {
    join(std::move(keeper));
  }
  StoredPage(const StoredPage&) = delete;
  StoredPage& operator=(const StoredPage&) = delete;
  ~StoredPage() {
    join(nullptr);
    if (!items->identity || items.use_count() > 1 || items->damaged) return;
    pools.idle.push_back(std::move(items));
    if (std::ssize(pools.idle) > pools.most_idle) pools.idle.pop_front();
  }

  void join(std::shared_ptr<storage::Chain> keeper) {
    pools.kept_pages += (keeper ? 1 : 0) - (chain ? 1 : 0);
    chain = std::move(keeper);
  }

  Key key(const LayerFormat& layer, std::int64_t item) const { return first_key + layer.first_item + item; }

  // Where its first item lies on disk, and that item's identity in its checksum.
  const storage::File& file() const { return chain ? chain->file(index) : extent.file(); }
  std::int64_t offset() const { return chain ? chain->body_offset(index) : extent.offset(); }
  std::uint64_t identity() const { return chain ? chain->identity(index) : first_key; }

  Pools& pools;
  Key first_key;
  std::shared_ptr<PageItems> items;
  // It is page `index` of a chain, or else spills to an extent, or else is never on disk.
  std::shared_ptr<storage::Chain> chain;
  std::int64_t index;
  storage::SpillSlot extent;
  const std::byte* staged = nullptr;  // The stored page in RAM, while its write is queued.
  int write_errno = 0;
  bool not_finite = false;
};

}  // namespace longreach::memory
