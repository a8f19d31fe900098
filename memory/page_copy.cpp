#include "memory/page_copy.h"

#include <cstring>
#include <vector>

namespace longreach::memory {
namespace {

std::array<Pins, 2> pins_in(Tier& tier, const PageFormat& format) {
  return {Pins(tier.sketches, format.items), Pins(tier.blocks, format.items)};
}

}  // namespace

PageCopy::PageCopy(kernels::Device& device, std::shared_ptr<StoredPage> page, Source source, bool to_host,
                   std::byte* staged)
    : page_(std::move(page)),
      staged_(staged),
      host_(pins_in(page_->pools.host, page_->pools.format)),
      demotions_(page_->pools) {
  Pools& pools = page_->pools;
  std::array<Pins, 2> on_device = pins_in(pools.device, pools.format);
  std::vector<kernels::Copy> copies;
  copies.reserve(3 * pools.format.items + 1);
  for (const LayerFormat& layer : pools.format.layers) {
    for (std::int64_t item = 0; item < layer.items(); ++item) {
      const bool is_block = item != kRecordItem;
      const std::byte*& from = is_block ? source.blocks : source.sketches;
      const auto size = static_cast<std::size_t>(layer.payload_bytes(item));
      const auto cache = [&](Pins& pins, std::int64_t offset) {
        if (pins.pool().claimable() == 0) return false;
        const Slot slot = pins.claim(layer.first_item + item, page_->key(layer, item));
        copies.push_back({pins.pool().data(slot) + offset, from, size});
        return true;
      };
      if (is_block) demotions_.before_claim();
      const bool is_on_device = cache(on_device[is_block], 0);
      if (to_host && !(is_block && is_on_device && pools.exclusive))
        cache(host_[is_block], layer.payload_offset(item));
      if (staged != nullptr)
        copies.push_back({staged + layer.item_offset(item) + layer.payload_offset(item), from, size});
      from += size;
    }
  }
  if (source.also.size > 0) copies.push_back(source.also);
  pools.host.pin_slabs(device);
  // On the compute stream, the copies follow both the page's making and every reader of an evicted slot.
  demotions_.send(device, kernels::Stream::kCompute);
  device.copy(copies, kernels::Stream::kCompute);
  arrival_ = device.record(kernels::Stream::kCompute);
  for (Pins& pins : on_device) pins.publish();
}

void PageCopy::finish() {
  if (!arrival_->done()) arrival_->synchronize();
  const PageFormat& format = page_->pools.format;
  if (staged_ != nullptr) {
    format.seal(staged_, page_->identity());
    for (const LayerFormat& layer : format.layers) {
      const Slot slot = host_[0].slots()[layer.first_item + kRecordItem];
      if (slot == kNoSlot) continue;
      std::memcpy(host_[0].pool().data(slot), staged_ + layer.item_offset(kRecordItem),
                  layer.sketches_offset());
    }
  }
  for (Pins& pins : host_) pins.publish();
}

}  // namespace longreach::memory
