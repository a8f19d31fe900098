#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "memory/tiers.h"

namespace longreach::memory {

// What a run needs.
struct Demand {
  std::int64_t weights_bytes = 0;
  std::int64_t other_bytes = 0;  // The rest of the process, but for the tiers.
  PageLayout layout;
  std::int64_t pages = 0;
  // Slots that one layer's attention pins at once. Nothing runs with fewer.
  std::int64_t pinned_blocks = 0;
  // Slots for what every step attends to, in all layers. With fewer, each token would wait for the disk.
  std::int64_t working_blocks = 0;
  std::int64_t kept_pages = 0;  // Of `pages`, those that belong to a chain.
};

struct Caps {
  std::int64_t ram_bytes = 0;
  std::int64_t disk_bytes = 0;
  // A cap on the pools alone, which may go below `working_blocks`.
  std::optional<std::int64_t> cache_bytes;
  // The most that the machine could give, whatever the cap.
  std::int64_t free_ram_bytes = std::numeric_limits<std::int64_t>::max();
};

// The fewest sketch slots that a plan gives: one run being scanned, and one being read.
inline constexpr std::int64_t kMinSketchSlots = 8;

// Shares out the RAM: to everything, if it fits; else to the working blocks, then the sketches, which every
// selection reads in full, then more blocks. A pure function. Throws CapacityError, which gives the shortfall
// and the option that would fit.
TierSizes plan_tiers(const Demand& demand, const Caps& caps);

}  // namespace longreach::memory
