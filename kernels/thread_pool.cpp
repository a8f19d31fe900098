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

ThreadPool::ThreadPool(int threads) {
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
  unclaimed_.store(std::numeric_limits<std::int32_t>::min() / 2);  // No worker waits on this value.
  unclaimed_.notify_all();
}

void ThreadPool::run(const Loop& loop) {
  if (loop.count <= 1 || workers_.empty()) {
    for (std::int32_t task = 0; task < loop.count; ++task) loop.call(loop.body, task, 0);
    return;
  }
  loop_ = loop;
  unfinished_.store(loop.count, std::memory_order_relaxed);
  unclaimed_.store(loop.count);
  unclaimed_.notify_all();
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
  while (unclaimed_.load(std::memory_order_relaxed) > 0) {
    const std::int32_t left = unclaimed_.fetch_sub(1, std::memory_order_acquire);
    if (left <= 0) break;
    // Only now is loop_ safe to read: it cannot change while a claimed task is unfinished.
    loop_.call(loop_.body, loop_.count - left, thread);
    ++finished;
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::work(int thread) {
  for (;;) {
    take_tasks(thread);
    for (int spins = 0; spins < kSpins && unclaimed_.load(std::memory_order_relaxed) <= 0; ++spins) relax();
    const std::int32_t seen = unclaimed_.load();
    if (stopping_.load()) return;
    if (seen <= 0) unclaimed_.wait(seen);
  }
}

}  // namespace longreach::kernels
