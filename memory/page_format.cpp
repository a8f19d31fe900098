#include "memory/page_format.h"

#include <algorithm>
#include <stdexcept>

#include "kernels/blocks.h"

namespace longreach::memory {

using kernels::kPageBlocks;

PageFormat::PageFormat(const PageLayout& layout) {
  constexpr std::int64_t kSlotAlignment = 64;  // A line of the cache.
  if (layout.layers.empty()) throw std::invalid_argument("a page needs at least one layer");
  for (const LayerLayout& given : layout.layers) {
    if (std::min({given.kv_heads, given.block_bytes, given.sketch_bytes}) <= 0) {
      throw std::invalid_argument("a layer's KV heads, block size and sketch size must be positive");
    }
    const LayerFormat layer{.index = std::ssize(layers),
                            .first_item = items,
                            .offset = bytes,
                            .blocks = given.kv_heads * kPageBlocks,
                            .block_bytes = given.block_bytes,
                            .sketches_bytes = given.kv_heads * given.sketch_bytes};
    layers.push_back(layer);
    items += layer.items();
    bytes = kernels::round_up(layer.item_offset(layer.items()), storage::kSectorBytes);
    whole_sectors &= layer.block_bytes % storage::kSectorBytes == 0;
    host_slot = {std::max(host_slot.block, kernels::round_up(layer.block_bytes, kSlotAlignment)),
                 std::max(host_slot.sketch, layer.stored_bytes(kRecordItem))};
    device_slot = {std::max(device_slot.block, layer.block_bytes),
                   std::max(device_slot.sketch, layer.sketches_bytes)};
  }
}

void PageFormat::seal(std::byte* page, std::uint64_t first_identity) const {
  for (const LayerFormat& layer : layers) {
    std::byte* record = page + layer.item_offset(kRecordItem);
    // Backwards, since the record's own checksum covers those of the blocks.
    for (std::int64_t item = layer.items() - 1; item >= 0; --item) {
      storage::store_checksum(std::span(page + layer.item_offset(item), layer.checked_bytes(item)),
                              first_identity + layer.first_item + item, record + layer.checksum_offset(item));
    }
  }
}

}  // namespace longreach::memory
