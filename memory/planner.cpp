#include "memory/planner.h"

#include <algorithm>
#include <limits>

#include "kernels/blocks.h"
#include "memory/slot_pool.h"
#include "storage/context_record.h"

namespace longreach::memory {
namespace {

// Few texts have more bytes for a token. The store counts them exactly when it gets the text.
constexpr std::int64_t kInputBytesPerPage = 8 * kernels::kPageTokens;
// Enough for the disk to bring sketches at its full speed, where RAM need not keep them.
constexpr std::int64_t kPassingSketchSlots = 1024;
constexpr std::int64_t kMaxSlots = std::numeric_limits<Slot>::max();

std::int64_t kept_bytes(const Demand& demand) {
  if (demand.kept_pages == 0) return 0;
  return demand.kept_pages *
             (storage::kPageHeaderBytes + page_disk_bytes(demand.layout) + kInputBytesPerPage) +
         storage::overhead_bytes(demand.kept_pages) + demand.state_bytes;
}

std::int64_t all_blocks(const Demand& demand) { return demand.pages * demand.layout.block_count(); }
std::int64_t all_sketches(const Demand& demand) { return demand.pages * std::ssize(demand.layout.layers); }

std::int64_t useful_sketches(const Demand& demand) {
  if (!demand.rescanned_pages) return all_sketches(demand);
  const std::int64_t layers = std::ssize(demand.layout.layers);
  const std::int64_t slots = *demand.rescanned_pages * layers + kPassingSketchSlots;
  return slots < demand.kept_pages * layers ? slots : all_sketches(demand);
}

// Raises `slots` as far toward `most` as `fits` allows.
template <class Fits>
void grow(std::int64_t& slots, std::int64_t most, const Fits& fits) {
  std::int64_t good = slots;
  for (most = std::min(most, kMaxSlots); good < most;) {
    slots = good + (most - good + 1) / 2;
    if (fits()) {
      good = slots;
    } else {
      most = slots - 1;
    }
  }
  slots = good;
}

template <class Fits>
void share_out(std::int64_t& blocks, std::int64_t& sketches, const Demand& demand, const Fits& fits) {
  grow(blocks, std::min(demand.working_blocks, all_blocks(demand)), fits);
  grow(sketches, useful_sketches(demand), fits);
  grow(blocks, all_blocks(demand), fits);
}

DeviceSlots plan_device(const Demand& demand, std::int64_t room) {
  const auto bytes = [&](const DeviceSlots& slots) { return tier_device_bytes(demand.layout, slots); };
  const DeviceSlots all{all_blocks(demand), all_sketches(demand), true, demand.pages};
  DeviceSlots slots{demand.pinned_blocks, kMinSketchSlots};
  if (bytes(all) <= std::max(room, bytes(slots)) && all.blocks <= kMaxSlots) return all;
  share_out(slots.blocks, slots.sketches, demand, [&] { return bytes(slots) <= room; });
  // Other sequences need what one layer pins, and two runs of sketches.
  const std::int64_t spare_sketches =
      slots.sketches - std::max(kMinSketchSlots, 2 * slots.sketches / kMinSketchSlots);
  slots.resident_pages = std::min((slots.blocks - demand.pinned_blocks) / demand.layout.block_count(),
                                  spare_sketches / std::ssize(demand.layout.layers));
  return slots;
}

TierSizes plan_host(const Demand& demand, const Budget& room, const DeviceSlots& device) {
  const auto bytes = [&](const TierSizes& sizes) {
    return tier_ram_bytes(demand.layout, sizes, demand.pages);
  };
  const bool may_thrash = room.may_thrash || room.device_bytes;
  TierSizes sizes{may_thrash ? demand.pinned_blocks : std::max(demand.pinned_blocks, demand.working_blocks),
                  kMinSketchSlots, 0, kept_bytes(demand), device};
  sizes.unfinished_writes = demand.chunk_pages;
  sizes.idle_pages = demand.idle_pages;
  const auto fits = [&] { return bytes(sizes) <= room.ram_bytes; };
  const std::int64_t passing = std::min(kPassingSketchSlots, all_sketches(demand));
  if (device.hold_all) {
    if (demand.kept_pages == 0) return {.device = device, .unfinished_writes = demand.chunk_pages};
    grow(sizes.sketch_slots, passing, fits);
    return sizes;
  }

  TierSizes all = sizes;
  all.block_slots = all_blocks(demand);
  all.sketch_slots = all_sketches(demand);
  sizes.spill_bytes = (demand.pages - demand.kept_pages) * page_disk_bytes(demand.layout);
  sizes.spills_to_ram = demand.spills_to_ram;
  // A short context takes less RAM whole than the disk's buffers would.
  const std::int64_t allowed = room.may_thrash ? room.ram_bytes : std::max(room.ram_bytes, bytes(sizes));
  if (bytes(all) <= allowed && all.block_slots <= kMaxSlots && useful_sketches(demand) == all.sketch_slots)
    return all;
  // Sketches that the device keeps only pass through.
  if (device.sketches == all.sketch_slots) {
    grow(sizes.sketch_slots, passing, fits);
    grow(sizes.block_slots, all.block_slots, fits);
  }
  share_out(sizes.block_slots, sizes.sketch_slots, demand, fits);
  return sizes;
}

}  // namespace

TierSizes plan_tiers(const Demand& demand, const Budget& room) {
  if (!room.device_bytes) return plan_host(demand, room, {});
  // The index of the device's pools is in RAM, so a want of RAM shrinks them too.
  for (std::int64_t bytes = *room.device_bytes;; bytes /= 2) {
    const TierSizes sizes = plan_host(demand, room, plan_device(demand, bytes));
    if (bytes <= 0 || tier_ram_bytes(demand.layout, sizes, demand.pages) <= room.ram_bytes) return sizes;
  }
}

std::int64_t tier_device_bytes(const PageLayout& layout, const DeviceSlots& slots) {
  const SlotBytes bytes = device_slot_bytes(layout);
  return slots.blocks * bytes.block + slots.sketches * bytes.sketch;
}

}  // namespace longreach::memory
