#pragma once

#include <cstdint>
#include <vector>

#include "kernels/buffer.h"
#include "memory/tiers.h"

namespace longreach {

// The keys and values of one context.
struct Sequence {
  std::int64_t size = 0;
  std::vector<memory::Page> pages;
  kernels::Buffer tail;  // The page being filled, on the device.

  // For each layer, the far blocks last selected, as [KV head][entry], counted from the first far block.
  std::vector<std::vector<std::int32_t>> selections;
  // How many more decoded tokens they may serve.
  int selection_life = 0;
};

}  // namespace longreach
