#include "engine/attention/open_pages.h"

#include "engine/attention/residency.h"

namespace longreach {

OpenPages::OpenPages(const memory::PageLayout& layout, const memory::PageLayout& tail_layout,
                     kernels::DType type, std::int64_t count, kernels::Arena& arena)
    : layout_(layout), tail_layout_(tail_layout), type_(type), pages_(count) {
  // A block's size is a multiple of the arena's alignment, so these leave no gaps.
  for (OpenPage& page : pages_) page.tail = arena.take(count > 1 ? tail_layout.blocks_bytes() : 0);
  for (OpenPage& page : pages_) {
    page.blocks = is_quantized(type) ? arena.take(layout.blocks_bytes()) : page.tail;
    page.sketches = arena.take(layout.sketches_bytes());
    if (count > 1) page.table = reinterpret_cast<const std::byte**>(arena.take(Residency::bytes(layout, 1)));
  }
}

void OpenPages::prepare(kernels::Device& device) const {
  for (const OpenPage& page : pages_) {
    if (page.table == nullptr) continue;
    std::vector<const std::byte*> items;
    for (std::int64_t layer = 0; const memory::LayerLayout& own : layout_.layers) {
      items.push_back(sketches_of(page, layer));
      const std::byte* blocks = blocks_of(page, layer++);
      for (std::int64_t block = 0; block < own.kv_heads * kernels::kPageBlocks; ++block)
        items.push_back(blocks + block * own.block_bytes);
    }
    copy_now(device, static_cast<void*>(page.table), static_cast<const void*>(items.data()),
             std::span(items).size_bytes());
  }
}

OpenPage OpenPages::over(std::byte* tail) const {
  return {tail, is_quantized(type_) ? pages_.front().blocks : tail, pages_.front().sketches};
}

void OpenPages::complete(kernels::Device& device, const OpenPage& page, std::int64_t layer,
                         const kernels::HeadShape& heads) const {
  const std::byte* filled = page.tail + tail_layout_.blocks_offset(layer);
  device.sketch(filled, heads, page.sketches + layout_.sketches_offset(layer));
  if (is_quantized(type_))
    device.quantize_blocks(filled, heads, type_, page.blocks + layout_.blocks_offset(layer));
}

}  // namespace longreach
