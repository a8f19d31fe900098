#pragma once

#include <cstdint>
#include <optional>

#include "memory/tiers.h"

namespace longreach::memory {

// What a run needs of the tiers.
struct Demand {
  PageLayout layout;
  std::int64_t pages = 0;
  // Slots that one layer's attention pins at once. Nothing runs with fewer.
  std::int64_t pinned_blocks = 0;
  // Slots for what every step attends to, in all layers. With fewer, each token waits for a slower tier.
  std::int64_t working_blocks = 0;
  std::int64_t kept_pages = 0;  // Of `pages`, those that belong to a chain.
  // If set, only this many pages have their sketches scanned more than once. Those of a longer chain pass
  // through a small pool.
  std::optional<std::int64_t> rescanned_pages;
  bool spills_to_ram = false;    // Whether the disk has no room for the pages that belong to no chain.
  std::int64_t state_bytes = 0;  // What the chain stores beside its pages.
  std::int64_t chunk_pages = 1;  // How many are written at a time.
  std::int64_t idle_pages = 0;   // As in TierSizes.
};

// The bytes that are left for the tiers, which may be less than none.
struct Budget {
  std::int64_t ram_bytes = 0;
  std::optional<std::int64_t> device_bytes;  // Set if the device has memory of its own.
  // Whether RAM may be too small for `working_blocks`, as it always may beside such a device.
  bool may_thrash = false;
};

// The fewest sketch slots that a plan gives a tier: one run being scanned, and one being read.
// A run is the pool divided by this, up to a limit.
inline constexpr std::int64_t kMinSketchSlots = 8;

// Shares out each tier's room: to everything, if it fits; else to the working blocks, then the sketches,
// which every selection reads in full, then more blocks. A pure function. Where the room is too small, the
// result is the least that can run, and it is for the caller to refuse it.
TierSizes plan_tiers(const Demand& demand, const Budget& room);

// The bytes of the device's two pools.
std::int64_t tier_device_bytes(const PageLayout& layout, const DeviceSlots& slots);

}  // namespace longreach::memory
