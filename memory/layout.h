#pragma once

#include <cstdint>
#include <vector>

namespace longreach::memory {

struct LayerLayout {
  std::int64_t kv_heads = 0;
  std::int64_t block_bytes = 0;
  std::int64_t sketch_bytes = 0;  // Of one KV head of one page.
};

// A page as the engine hands it over: blocks as [layer][KV head][block] and sketches as [layer][KV head],
// both unpadded.
struct PageLayout {
  std::vector<LayerLayout> layers;

  std::int64_t block_count() const;
  std::int64_t blocks_bytes() const;
  std::int64_t sketches_bytes() const;
  std::int64_t blocks_offset(std::int64_t layer) const;
  std::int64_t sketches_offset(std::int64_t layer) const;
};

// What a page takes on disk, with checksums and padding.
std::int64_t page_disk_bytes(const PageLayout& layout);

// What a slot of each pool of a tier takes. It fits the largest layer.
struct SlotBytes {
  std::int64_t block = 0;
  std::int64_t sketch = 0;
};
SlotBytes host_slot_bytes(const PageLayout& layout);
SlotBytes device_slot_bytes(const PageLayout& layout);

}  // namespace longreach::memory
