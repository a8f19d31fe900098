#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace longreach::emulator {

constexpr unsigned kWarpSize = 32;
constexpr unsigned kMostThreads = 1024;

enum class Access { kRead, kWrite, kAtomic };

// Finds accesses to shared memory by different threads that no barrier orders, whichever ran first. A clock
// ticks at each barrier, and each cell remembers when and by whom it was last read, written and added to.
class Races {
 public:
  void start_kernel(std::size_t shared_bytes) {
    bytes_ = shared_bytes;
    cell_bits_ = 2;
    if (cells_.size() < bytes_ + 4) cells_.resize(bytes_ + 4);
  }

  void order_block() { block_since_ = now_ += kTick; }
  void order_warp(unsigned warp) { warp_since_[warp] = now_ += kTick; }

  // Returns false if the access races with an earlier one.
  template <Access kAccess>
  [[gnu::always_inline]] bool record(unsigned thread, std::size_t offset, std::size_t size) {
    while (((offset | size) & ((1U << cell_bits_) - 1)) != 0) [[unlikely]] split_cells();
    Cell* const end = &cells_[(offset + size) >> cell_bits_];
    for (Cell* cell = &cells_[offset >> cell_bits_]; cell != end; ++cell) {
      if (conflicts(cell->write, thread)) return false;
      if (kAccess != Access::kRead && conflicts(cell->read, thread)) return false;
      if (kAccess != Access::kAtomic && conflicts(cell->atomic, thread)) return false;
      if constexpr (kAccess == Access::kWrite) {
        cell->write = now_ | thread;
      } else {
        join(kAccess == Access::kRead ? cell->read : cell->atomic, thread);
      }
    }
    return true;
  }

 private:
  // A time, with a thread and two flags in its low bits.
  using Stamp = std::uint64_t;
  static constexpr Stamp kSeveralLanes = kMostThreads;  // Of that thread's warp.
  static constexpr Stamp kSeveralWarps = 2 * kSeveralLanes;
  static constexpr Stamp kTick = 2 * kSeveralWarps;
  static constexpr Stamp kWarpBits = kSeveralWarps | (kMostThreads - kWarpSize);

  struct Cell {
    Stamp read, write, atomic;
  };

  static bool other_warp(Stamp stamp, unsigned thread) { return ((stamp ^ thread) & kWarpBits) != 0; }

  bool conflicts(Stamp stamp, unsigned thread) const {
    if (stamp < block_since_ || stamp % kTick == thread) return false;
    return other_warp(stamp, thread) || stamp >= warp_since_[thread / kWarpSize];
  }

  void join(Stamp& stamp, unsigned thread) const {
    const Stamp flag = !conflicts(stamp, thread)   ? 0
                       : other_warp(stamp, thread) ? kSeveralWarps
                                                   : kSeveralLanes;
    stamp = now_ | flag | thread;
  }

  // Cells are words until a kernel makes a narrower access.
  [[gnu::noinline]] void split_cells() {
    --cell_bits_;
    for (std::size_t index = bytes_ >> cell_bits_; index > 0; --index) cells_[index] = cells_[index / 2];
  }

  std::vector<Cell> cells_;
  std::size_t bytes_ = 0;
  unsigned cell_bits_ = 0;
  Stamp now_ = 0;
  Stamp block_since_ = 0;
  std::array<Stamp, kMostThreads / kWarpSize> warp_since_{};
};

}  // namespace longreach::emulator
