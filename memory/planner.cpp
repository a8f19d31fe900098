#include "memory/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "kernels/tensor.h"

namespace longreach::memory {
namespace {

constexpr std::int64_t kMiB = 1 << 20;
// Added to a suggested cap, as what the process holds before it plans differs a little from run to run.
constexpr std::int64_t kMargin = 8 * kMiB;

// Rounded up, and in a form that --ram and --disk accept.
std::string size_text(std::int64_t bytes) {
  if (bytes < 10240 * kMiB) return fmt::format("{}M", kernels::ceil_div(bytes, kMiB));
  return fmt::format("{}G", kernels::ceil_div(bytes, 1024 * kMiB));
}

// Raises `slots` as far toward `most` as `fits` allows.
template <class Fits>
void grow(std::int64_t& slots, std::int64_t most, const Fits& fits) {
  std::int64_t good = slots;
  while (good < most) {
    slots = good + (most - good + 1) / 2;
    if (fits()) {
      good = slots;
    } else {
      most = slots - 1;
    }
  }
  slots = good;
}

}  // namespace

TierSizes plan_tiers(const Demand& demand, const Caps& caps) {
  const std::int64_t fixed = demand.weights_bytes + demand.other_bytes;
  const auto tier_bytes = [&](const TierSizes& sizes) {
    return tier_ram_bytes(demand.layout, sizes, demand.pages);
  };
  const std::int64_t ram = std::min(caps.ram_bytes, caps.free_ram_bytes);
  const std::int64_t room = std::min(ram - fixed, caps.cache_bytes.value_or(ram));

  const TierSizes all{demand.pages * demand.layout.block_count(),
                      demand.pages * std::ssize(demand.layout.layers), 0};
  if (tier_bytes(all) <= room) return all;

  TierSizes sizes{
      caps.cache_bytes ? demand.pinned_blocks : std::max(demand.pinned_blocks, demand.working_blocks),
      kMinSketchSlots, demand.pages * page_disk_bytes(demand.layout)};
  if (fixed + tier_bytes(sizes) > ram) {
    const std::int64_t needed = fixed + std::min(tier_bytes(sizes), tier_bytes(all));
    const std::string shortfall =
        needed > caps.free_ram_bytes
            ? fmt::format("only {} is free.\nFree some memory", size_text(caps.free_ram_bytes))
            : fmt::format("the cap is {}.\nUse --ram {} or more", size_text(ram),
                          size_text(needed + kMargin));
    throw CapacityError(
        fmt::format("This needs {} of RAM, of which {} is the weights, but {}, or use a smaller model.",
                    size_text(needed), size_text(demand.weights_bytes), shortfall));
  }
  if (sizes.disk_bytes > caps.disk_bytes) {
    throw CapacityError(fmt::format(
        "This context does not fit in RAM and needs {0} of disk, but the store may use only {1}.\n"
        "Use --disk {0} on a --store with that much free, or --ram {2}.",
        size_text(sizes.disk_bytes), size_text(caps.disk_bytes),
        size_text(fixed + tier_bytes(all) + kMargin)));
  }
  const auto fits = [&] { return tier_bytes(sizes) <= room; };
  grow(sizes.sketch_slots, all.sketch_slots, fits);
  grow(sizes.block_slots, all.block_slots, fits);
  return sizes;
}

}  // namespace longreach::memory
