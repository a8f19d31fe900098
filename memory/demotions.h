#pragma once

#include <vector>

#include "memory/stored_page.h"

namespace longreach::memory {

// Moves the blocks that the device evicts to the host, where the tiers are exclusive.
class Demotions {
 public:
  explicit Demotions(Pools& pools) : pools_(pools), slots_(pools.host.blocks, 0) {}

  // Call it before each claim of a block's slot on the device.
  void before_claim() {
    SlotPool& host = pools_.host.blocks;
    const SlotPool& device = pools_.device.blocks;
    const Slot victim = pools_.exclusive ? device.next_victim() : kNoSlot;
    if (victim == kNoSlot) return;
    if (const Slot twin = host.find(device.key(victim)); twin != kNoSlot) {
      host.pin(twin);  // As a use, since it is now the only copy.
      host.unpin(twin);
    } else if (host.claimable() > host.capacity() / 2) {  // The rest is for reads from the disk.
      copies_.push_back({host.data(slots_.claim(device.key(victim))), device.data(victim),
                         static_cast<std::size_t>(pools_.format.device_slot.block)});
    }
  }

  // Call it before anything is queued that fills the claimed slots. The host's stay pinned for as long as
  // this lives, which must be until the copies are done. Until then, only later copies on that stream may
  // read them.
  void send(kernels::Device& device, kernels::Stream stream) {
    if (!copies_.empty()) device.copy(std::exchange(copies_, {}), stream);
    slots_.publish();
  }

 private:
  Pools& pools_;
  Pins slots_;
  std::vector<kernels::Copy> copies_;
};

}  // namespace longreach::memory
