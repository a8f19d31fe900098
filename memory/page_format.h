#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/tensor.h"
#include "memory/layout.h"
#include "storage/checksum.h"
#include "storage/file.h"

namespace longreach::memory {

// An item is what one slot holds. Those of a layer are its sketch record, which is item 0, and then its
// blocks as [KV head][block]. They lie in that order on disk, where the record, and the blocks together, are
// padded to whole sectors.
//
// The record is the checksums of the blocks, the sketches, and then the checksum of both.
inline constexpr std::int64_t kRecordItem = 0;
inline constexpr std::int64_t kFirstBlockItem = 1;

struct LayerFormat {
  std::int64_t index = 0;
  std::int64_t first_item = 0;  // Among the items of the page.
  std::int64_t offset = 0;      // In the stored page.
  std::int64_t blocks = 0;
  std::int64_t block_bytes = 0;
  std::int64_t sketches_bytes = 0;

  std::int64_t items() const { return kFirstBlockItem + blocks; }

  // Offsets in the record.
  std::int64_t sketches_offset() const { return blocks * storage::kChecksumBytes; }
  std::int64_t checksum_offset(std::int64_t item) const {
    return item == kRecordItem ? checked_bytes(item) : (item - kFirstBlockItem) * storage::kChecksumBytes;
  }

  // What the device reads of an item: a block, or the sketches in a record.
  std::int64_t payload_offset(std::int64_t item) const { return item == kRecordItem ? sketches_offset() : 0; }
  std::int64_t payload_bytes(std::int64_t item) const {
    return item == kRecordItem ? sketches_bytes : block_bytes;
  }

  // The bytes that an item's checksum covers, and those that the item takes in a slot and on disk.
  std::int64_t checked_bytes(std::int64_t item) const {
    return item == kRecordItem ? sketches_offset() + sketches_bytes : block_bytes;
  }
  std::int64_t stored_bytes(std::int64_t item) const {
    if (item != kRecordItem) return block_bytes;
    return kernels::round_up(checked_bytes(item) + storage::kChecksumBytes, storage::kSectorBytes);
  }

  // In the stored page.
  std::int64_t item_offset(std::int64_t item) const {
    if (item == kRecordItem) return offset;
    return offset + stored_bytes(kRecordItem) + (item - kFirstBlockItem) * stored_bytes(item);
  }
};

struct PageFormat {
  // Throws std::invalid_argument unless there are layers, and all their sizes are positive.
  explicit PageFormat(const PageLayout& layout);

  // Fills in the checksums of a stored page, whose items have consecutive identities.
  void seal(std::byte* page, std::uint64_t first_identity) const;

  std::vector<LayerFormat> layers;
  std::int64_t items = 0;
  std::int64_t bytes = 0;
  bool whole_sectors = true;  // Whether every block is, and so can be read straight into its slot.
  SlotBytes host_slot;
  SlotBytes device_slot;
};

}  // namespace longreach::memory
