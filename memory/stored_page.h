#pragma once

#include <cstddef>
#include <cstdint>

#include "memory/page_format.h"
#include "memory/slot_pool.h"
#include "storage/segments.h"

namespace longreach::memory {

// The host tier.
struct Pools {
  PageFormat format;
  SlotPool blocks;
  SlotPool sketches;

  SlotPool& of(std::int64_t item) { return item == kRecordItem ? sketches : blocks; }
};

// All that RAM must hold for a page. Its items have consecutive keys, which no other page ever has, and which
// are their identities in checksums too. It takes them out of the pools when it goes.
struct StoredPage {
  StoredPage(Pools& home, Key first) : pools(home), first_key(first) {}
  StoredPage(const StoredPage&) = delete;
  StoredPage& operator=(const StoredPage&) = delete;
  ~StoredPage() {
    for (const LayerFormat& layer : pools.format.layers) {
      for (std::int64_t item = 0; item < layer.items(); ++item) pools.of(item).erase(key(layer, item));
    }
  }

  Key key(const LayerFormat& layer, std::int64_t item) const { return first_key + layer.first_item + item; }

  Pools& pools;
  Key first_key;
  storage::Extent extent;
  const std::byte* staged = nullptr;  // The stored page in RAM, while its write is queued.
  int write_errno = 0;
};

}  // namespace longreach::memory
