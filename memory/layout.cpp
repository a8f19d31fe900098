#include "memory/layout.h"

#include "kernels/blocks.h"
#include "memory/page_format.h"

namespace longreach::memory {

using kernels::kPageBlocks;

std::int64_t PageLayout::block_count() const {
  std::int64_t count = 0;
  for (const LayerLayout& layer : layers) count += layer.kv_heads * kPageBlocks;
  return count;
}

std::int64_t PageLayout::blocks_bytes() const { return blocks_offset(std::ssize(layers)); }
std::int64_t PageLayout::sketches_bytes() const { return sketches_offset(std::ssize(layers)); }

std::int64_t PageLayout::blocks_offset(std::int64_t layer) const {
  std::int64_t offset = 0;
  for (std::int64_t i = 0; i < layer; ++i) offset += layers[i].kv_heads * kPageBlocks * layers[i].block_bytes;
  return offset;
}

std::int64_t PageLayout::sketches_offset(std::int64_t layer) const {
  std::int64_t offset = 0;
  for (std::int64_t i = 0; i < layer; ++i) offset += layers[i].kv_heads * layers[i].sketch_bytes;
  return offset;
}

std::int64_t page_disk_bytes(const PageLayout& layout) { return PageFormat(layout).bytes; }
SlotBytes host_slot_bytes(const PageLayout& layout) { return PageFormat(layout).host_slot; }
SlotBytes device_slot_bytes(const PageLayout& layout) { return PageFormat(layout).device_slot; }

}  // namespace longreach::memory
