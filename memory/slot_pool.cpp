#include "memory/slot_pool.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <stdexcept>

#include "memory/prefault.h"

namespace longreach::memory {
namespace {

// A hundred gigabytes of RAM take only hundreds of mappings, and little is pinned before it is used.
constexpr std::int64_t kSlabBytes = 256 << 20;

// Each eviction of the least recent key costs a cycle one hit, so this trades a sixteenth more misses for
// taking over an idle context's slots within some tens of cycles.
constexpr std::int64_t kDrainPeriod = 16;

// Half empty, so that most chains have one link.
std::size_t bucket_count(std::int64_t slots) { return std::bit_ceil<std::size_t>(2 * slots + 2); }

}  // namespace

SlotPool::SlotPool(kernels::Device& device, Side side, std::int64_t slots, std::int64_t slot_bytes,
                   Eviction eviction)
    : capacity_(slots),
      slot_bytes_(slot_bytes),
      slab_slots_(static_cast<Slot>(
          std::max<std::int64_t>(1, side == Side::kHost ? kSlabBytes / slot_bytes : slots))),
      eviction_(eviction) {
  constexpr Slot kMost = std::numeric_limits<Slot>::max();
  if (slots < 0 || slots > kMost) {
    throw std::invalid_argument(fmt::format("a pool holds 0 to {} slots, not {}", kMost, slots));
  }
  for (std::int64_t first = 0; first < slots; first += slab_slots_) {
    const std::int64_t size = std::min<std::int64_t>(slab_slots_, slots - first) * slot_bytes;
    slabs_.push_back(side == Side::kHost ? kernels::map_host_memory(size) : device.allocate(size));
  }
  entries_.reserve(slots);
  errors_.reserve(slots);
  buckets_.assign(bucket_count(slots), kNoSlot);
  bucket_shift_ = std::countl_zero(buckets_.size()) + 1;
}

std::int64_t SlotPool::index_bytes(std::int64_t slots) {
  constexpr std::int64_t kPerSlot = sizeof(Entry) + sizeof(std::exception_ptr);
  return slots * kPerSlot + static_cast<std::int64_t>(bucket_count(slots) * sizeof(Slot));
}

void SlotPool::prefault() {
  std::vector<std::span<std::byte>> ranges;
  ranges.reserve(slabs_.size());
  for (const kernels::Buffer& slab : slabs_) ranges.emplace_back(slab.data(), slab.size());
  prefaulter_ = memory::prefault(std::move(ranges));
}

void SlotPool::pin_slabs(kernels::Device& device) {
  while (std::ssize(pinned_slabs_) * slab_slots_ < std::ssize(entries_))
    pinned_slabs_.push_back(device.pin(slabs_[pinned_slabs_.size()].bytes()));
}

void SlotPool::evict_first(Key key) {
  const Slot slot = find(key);
  if (slot == kNoSlot || entries_[slot].pins > 0) return;
  unlink(slot);
  entries_[slot].older = kNoSlot;
  entries_[slot].newer = oldest_;
  (oldest_ == kNoSlot ? newest_ : entries_[oldest_].older) = slot;
  oldest_ = slot;
}

Slot SlotPool::claim(Key key) {
  if (used_ == capacity_) evict();
  const Slot slot = take_free();
  Entry& entry = entries_[slot];
  entry.key = key;
  entry.chain = std::exchange(buckets_[bucket(key)], slot);
  entry.pins = 1;
  entry.state = State::kFilling;
  ++used_;
  ++pinned_;
  return slot;
}

void SlotPool::fail(Slot slot, std::exception_ptr error) {
  errors_[slot] = std::move(error);
  forget(slot);
}

void SlotPool::erase(Key key) {
  const Slot slot = find(key);
  if (slot == kNoSlot) return;
  pin(slot);
  forget(slot);
  unpin(slot);
}

void SlotPool::unpin(Slot slot) {
  Entry& entry = entries_[slot];
  if (--entry.pins > 0) return;
  --pinned_;
  if (entry.state != State::kReady) return release(slot);
  entry.older = newest_;
  entry.newer = kNoSlot;
  (newest_ == kNoSlot ? oldest_ : entries_[newest_].newer) = slot;
  newest_ = slot;
}

void SlotPool::forget(Slot slot) {
  Entry& entry = entries_[slot];
  if (std::exchange(entry.state, State::kForgotten) == State::kForgotten) return;
  Slot* link = &buckets_[bucket(entry.key)];
  while (*link != slot) link = &entries_[*link].chain;
  *link = entry.chain;
}

void SlotPool::release(Slot slot) {
  forget(slot);
  errors_[slot] = nullptr;
  entries_[slot].chain = std::exchange(free_, slot);
  --used_;
}

void SlotPool::evict() {
  const bool take_newest = eviction_ == Eviction::kCyclic && ++evictions_ % kDrainPeriod != 0;
  const Slot victim = take_newest ? newest_ : oldest_;
  unlink(victim);
  release(victim);
}

Slot SlotPool::take_free() {
  if (free_ != kNoSlot) return std::exchange(free_, entries_[free_].chain);
  entries_.emplace_back();
  errors_.emplace_back();
  return static_cast<Slot>(entries_.size() - 1);
}

}  // namespace longreach::memory
