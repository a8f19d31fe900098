#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/buffer.h"
#include "memory/tiers.h"

namespace longreach {

// One rank's keys and values of one context.
struct Sequence {
  std::int64_t size = 0;
  std::vector<memory::Page> pages;
  std::shared_ptr<storage::Chain> chain;  // Set if its first pages are kept in the store.
  kernels::Buffer tail;                   // The page being filled, on the device.

  // For each layer, the far blocks last selected, as [KV head][entry], counted from the first far block.
  std::vector<std::vector<std::int32_t>> selections;
  // The blocks of each place that Context::focus() named, best place first.
  std::vector<std::vector<std::int64_t>> focus;
};

}  // namespace longreach
