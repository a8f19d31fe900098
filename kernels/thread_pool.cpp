#include "kernels/thread_pool.h"

#include <limits>

namespace longreach::kernels {
namespace {

// Some hundreds of microseconds: longer than the gaps between the loops of one decoded token, since waking a
// sleeper costs as much as a small matrix product.
constexpr int kSpins = 1 << 13;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

}  // namespace

ThreadPool::ThreadPool(int threads) : share_count_(threads <= kMostShares ? std::max(threads, 1) : 1) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_.store(true);
  for (Share& share : shares_) {
    share.unclaimed.store(std::numeric_limits<std::int32_t>::min() / 2);  // No worker waits on this value.
    share.unclaimed.notify_all();
  }
}

void ThreadPool::run(const Loop& loop) {
  if (loop.end <= 1 || workers_.empty()) {
    for (std::int32_t task = 0; task < loop.end; ++task) loop.call(loop.body, task, 0);
    return;
  }
  unfinished_.store(loop.end, std::memory_order_relaxed);
  const auto first = [&](std::int64_t share) {
    return static_cast<std::int32_t>(ceil_div(loop.end * share, share_count_));
  };
  for (int i = share_count_ - 1; i >= 0; --i) {
    shares_[i].loop = {loop.call, loop.body, first(i + 1)};
    shares_[i].unclaimed.store(first(i + 1) - first(i));
    shares_[i].unclaimed.notify_all();
  }
  take_tasks(0);
  for (std::int64_t spins = 0; unfinished_.load(std::memory_order_acquire) != 0; ++spins) {
    if (spins < kSpins) {
      relax();
    } else {
      std::this_thread::yield();
    }
  }
}

void ThreadPool::take_tasks(int thread) {
  std::int32_t finished = 0;
  for (int i = 0; i < share_count_; ++i) {
    Share& share = shares_[(thread + i) % share_count_];
    while (share.unclaimed.load(std::memory_order_relaxed) > 0) {
      const std::int32_t left = share.unclaimed.fetch_sub(1, std::memory_order_acquire);
      if (left <= 0) break;
      // Only now is the loop safe to read: it cannot change while a claimed task is unfinished.
      share.loop.call(share.loop.body, share.loop.end - left, thread);
      ++finished;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::work(int thread) {
  const std::atomic<std::int32_t>& unclaimed = shares_[thread % share_count_].unclaimed;
  for (;;) {
    for (int spins = 0; spins < kSpins && unclaimed.load(std::memory_order_relaxed) <= 0; ++spins) relax();
    const std::int32_t seen = unclaimed.load();
    if (stopping_.load()) return;
    if (seen <= 0) unclaimed.wait(seen);
    take_tasks(thread);
  }
}

}  // namespace longreach::kernels
