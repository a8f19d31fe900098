#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/device.h"

namespace longreach::memory {

using Key = std::uint64_t;
using Slot = std::int32_t;
inline constexpr Slot kNoSlot = -1;

enum class Eviction {
  kNever,
  kLeastRecent,
  // For keys that are used in a cycle, where the least recent is the next one needed. The most recent goes
  // instead, but now and then the least recent too, so that keys which have left the cycle drain away.
  kCyclic,
};

enum class Side { kHost, kDevice };

// A few large slabs cut into equal slots, and an index of what each holds. Unless it is prefaulted, a slot is
// touched only once all before it are in use. It never changes while it is pinned. One thread at a time uses
// the pool.
class SlotPool {
 public:
  // Throws std::invalid_argument unless `slots` is within the range of Slot.
  SlotPool(kernels::Device& device, Side side, std::int64_t slots, std::int64_t slot_bytes,
           Eviction eviction);

  // The most RAM that a pool takes besides its slabs.
  static std::int64_t index_bytes(std::int64_t slots);

  // Has the system supply all of its memory, in the background, for a pool that is soon to be filled at once.
  void prefault();

  // Has the device pin the slabs of the host that have come into use. Copies reach the others more slowly.
  void pin_slabs(kernels::Device& device);

  std::int64_t capacity() const { return capacity_; }
  std::int64_t used_bytes() const { return used_ * slot_bytes_; }
  std::int64_t capacity_bytes() const { return capacity_ * slot_bytes_; }
  std::int64_t free_slots() const { return capacity_ - used_; }
  // How many claims would succeed.
  std::int64_t claimable() const { return capacity_ - (eviction_ == Eviction::kNever ? used_ : pinned_); }

  // Returns kNoSlot if `key` is absent. It does not count as a use.
  Slot find(Key key) const {
    Slot slot = buckets_[bucket(key)];
    while (slot != kNoSlot && entries_[slot].key != key) slot = entries_[slot].chain;
    return slot;
  }

  // The slot whose key the next claim would evict, or kNoSlot. The eviction must not be cyclic.
  Slot next_victim() const { return used_ == capacity_ ? oldest_ : kNoSlot; }
  Key key(Slot slot) const { return entries_[slot].key; }
  // Makes `key` the first to be evicted, if it is present and not pinned.
  void evict_first(Key key);

  // Returns a pinned slot for an absent key, to be filled and then published or failed.
  Slot claim(Key key);
  void publish(Slot slot) { entries_[slot].state = State::kReady; }
  // Forgets the slot's key, and keeps `error` for those who have it pinned.
  void fail(Slot slot, std::exception_ptr error);
  // Forgets `key`, if present. A pinned slot keeps its bytes until it is unpinned.
  void erase(Key key);

  void pin(Slot slot) {
    if (entries_[slot].pins++ > 0) return;
    unlink(slot);
    ++pinned_;
  }
  // The last unpin counts as a use, or frees a slot that was never published.
  void unpin(Slot slot);

  std::byte* data(Slot slot) const {
    return slabs_[slot / slab_slots_].data() + slot % slab_slots_ * slot_bytes_;
  }
  bool filling(Slot slot) const { return entries_[slot].state == State::kFilling; }
  bool ready(Slot slot) const { return entries_[slot].state == State::kReady; }
  // Why a pinned slot failed, if it did.
  std::exception_ptr error(Slot slot) const { return ready(slot) ? nullptr : errors_[slot]; }

 private:
  enum class State : std::uint8_t { kFilling, kReady, kForgotten };

  // A hit costs little but its cache misses, so all that it reads of a slot lies in one line.
  struct alignas(32) Entry {
    Key key = 0;
    Slot chain = kNoSlot;  // The next in its bucket, or the next free slot.
    Slot older = kNoSlot;  // Slots that are ready and unpinned are listed by last use.
    Slot newer = kNoSlot;
    std::int32_t pins = 0;
    State state = State::kForgotten;
  };

  // Fibonacci hashing: the factor is 2^64 over the golden ratio.
  std::size_t bucket(Key key) const { return key * 0x9e3779b97f4a7c15 >> bucket_shift_; }

  void unlink(Slot slot) {
    const Entry& entry = entries_[slot];
    (entry.older == kNoSlot ? oldest_ : entries_[entry.older].newer) = entry.newer;
    (entry.newer == kNoSlot ? newest_ : entries_[entry.newer].older) = entry.older;
  }

  void forget(Slot slot);
  void release(Slot slot);
  void evict();
  Slot take_free();

  std::int64_t capacity_;
  std::int64_t slot_bytes_;
  Slot slab_slots_;
  Eviction eviction_;
  std::vector<kernels::Buffer> slabs_;
  std::vector<kernels::Buffer> pinned_slabs_;
  std::vector<Entry> entries_;
  std::vector<std::exception_ptr> errors_;
  std::vector<Slot> buckets_;
  int bucket_shift_;
  Slot free_ = kNoSlot;
  Slot oldest_ = kNoSlot;
  Slot newest_ = kNoSlot;
  std::int64_t used_ = 0;
  std::int64_t pinned_ = 0;
  std::int64_t evictions_ = 0;
  std::jthread prefaulter_;  // Last, so that it stops before the slabs go.
};

// A row of places that each own one pin on a slot, or hold kNoSlot.
class Pins {
 public:
  Pins(SlotPool& pool, std::size_t places) : pool_(pool), slots_(places, kNoSlot) {}
  Pins(Pins&&) noexcept = default;
  ~Pins() {
    for (const Slot slot : slots_) {
      if (slot != kNoSlot) pool_.unpin(slot);
    }
  }

  SlotPool& pool() const { return pool_; }
  std::span<const Slot> slots() const { return slots_; }

  // Returns whether `key` is present.
  bool pin(std::size_t place, Key key) {
    const Slot slot = pool_.find(key);
    if (slot == kNoSlot) return false;
    pool_.pin(slot);
    slots_[place] = slot;
    return true;
  }

  Slot claim(std::size_t place, Key key) { return slots_[place] = pool_.claim(key); }

  // One more place.
  Slot claim(Key key) { return slots_.emplace_back(pool_.claim(key)); }

  // A slot that has failed, or whose page has gone, stays forgotten.
  void publish() {
    for (const Slot slot : slots_) {
      if (slot != kNoSlot && pool_.filling(slot)) pool_.publish(slot);
    }
  }

 private:
  SlotPool& pool_;
  std::vector<Slot> slots_;
};

}  // namespace longreach::memory
