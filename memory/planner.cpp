#include "memory/planner.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "kernels/blocks.h"
#include "storage/ledger.h"
#include "storage/size_text.h"

namespace longreach::memory {
namespace {

using storage::size_text;

constexpr std::int64_t kMiB = 1 << 20;
// Added to a suggested cap, as what the process holds before it plans differs a little from run to run.
constexpr std::int64_t kMargin = 8 * kMiB;

// Few texts have more bytes for a token. The store counts them exactly when it gets the text.
constexpr std::int64_t kInputBytesPerPage = 8 * kernels::kPageTokens;

std::int64_t kept_bytes(const Demand& demand) {
  if (demand.kept_pages == 0) return 0;
  return demand.kept_pages *
             (storage::kPageHeaderBytes + page_disk_bytes(demand.layout) + kInputBytesPerPage) +
         storage::overhead_bytes(demand.kept_pages);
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
                      demand.pages * std::ssize(demand.layout.layers), 0, kept_bytes(demand)};
  const auto require_disk = [&](const TierSizes& sizes) {
    if (sizes.disk_bytes() <= caps.disk_bytes) return;
    const std::int64_t without = fixed + tier_bytes({all.block_slots, all.sketch_slots});
    const std::string more_ram = fmt::format("--ram {}", size_text(without + kMargin));
    throw CapacityError(
        fmt::format("This context {0} {1} of disk, but the store may use only {2}.\n"
                    "Use --disk {1} on a --store with that much free, or {3}.",
                    demand.kept_pages > 0 ? "needs" : "does not fit in RAM and needs",
                    size_text(sizes.disk_bytes()), size_text(caps.disk_bytes),
                    demand.kept_pages == 0 ? more_ram
                    : without <= ram       ? "--no-store"
                                           : "--no-store with " + more_ram));
  };
  if (tier_bytes(all) <= room) {
    require_disk(all);
    return all;
  }

  TierSizes sizes{
      caps.cache_bytes ? demand.pinned_blocks : std::max(demand.pinned_blocks, demand.working_blocks),
      kMinSketchSlots, (demand.pages - demand.kept_pages) * page_disk_bytes(demand.layout), all.kept_bytes};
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
  require_disk(sizes);
  const auto fits = [&] { return tier_bytes(sizes) <= room; };
  grow(sizes.sketch_slots, all.sketch_slots, fits);
  grow(sizes.block_slots, all.block_slots, fits);
  return sizes;
}

}  // namespace longreach::memory
