#pragma once

#include <vector>

#include "engine/attention/space.h"
#include "memory/layout.h"

namespace longreach {

// A full page in device memory that the tiers do not have yet.
struct OpenPage {
  std::byte* tail = nullptr;    // In float16.
  std::byte* blocks = nullptr;  // In the type of full pages. In float16, it is `tail`.
  std::byte* sketches = nullptr;
  const std::byte** table = nullptr;
};

// Room for the pages of one pass. Where it has several, the later ones attend to the earlier ones here, so
// each layer is completed as soon as it is stored. A single page is filled in its sequence's tail.
class OpenPages {
 public:
  // Both layouts must outlive it.
  OpenPages(const memory::PageLayout& layout, const memory::PageLayout& tail_layout, kernels::DType type,
            std::int64_t count, kernels::Arena& arena);

  // Fills the tables, once the arena has memory.
  void prepare(kernels::Device& device) const;

  std::span<const OpenPage> first(std::int64_t count) const { return std::span(pages_).first(count); }
  // The first, over a tail that lies elsewhere.
  OpenPage over(std::byte* tail) const;

  // Sketches and quantises one layer.
  void complete(kernels::Device& device, const OpenPage& page, std::int64_t layer,
                const kernels::HeadShape& heads) const;
  const std::byte* sketches_of(const OpenPage& page, std::int64_t layer) const {
    return page.sketches + layout_.sketches_offset(layer);
  }
  const std::byte* blocks_of(const OpenPage& page, std::int64_t layer) const {
    return page.blocks + layout_.blocks_offset(layer);
  }

 private:
  const memory::PageLayout& layout_;
  const memory::PageLayout& tail_layout_;
  kernels::DType type_;
  std::vector<OpenPage> pages_;  // Their tails lie one after another.
};

}  // namespace longreach
