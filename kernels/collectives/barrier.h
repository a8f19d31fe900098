#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

namespace longreach::kernels {

// Lets no thread pass until all have come, again and again. Unlike std::barrier it can be broken, and it
// stays awake for as long as ranks usually differ.
class Barrier {
 public:
  explicit Barrier(int threads) : threads_(threads) {}

  // False if it was broken before all had come.
  [[nodiscard]] bool arrive_and_wait() {
    const std::uint32_t before = state_.load();
    if ((before & kBroken) != 0) return false;
    if (++arrived_ == threads_) {
      arrived_ = 0;
      state_ += kRound;
      state_.notify_all();
      return true;
    }
    for (int turn = 0; turn < kYields && state_.load() == before; ++turn) std::this_thread::yield();
    state_.wait(before);
    return (state_.load() ^ before) != kBroken;
  }

  void break_up() {
    state_ |= kBroken;
    state_.notify_all();
  }

 private:
  static constexpr std::uint32_t kBroken = 1;
  static constexpr std::uint32_t kRound = 2;
  // A millisecond or so. To yield costs little more than to spin, and suits more ranks than cores too.
  static constexpr int kYields = 4096;

  const int threads_;
  std::atomic<int> arrived_ = 0;
  std::atomic<std::uint32_t> state_ = 0;
};

}  // namespace longreach::kernels
