#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "kernels/tensor.h"

namespace longreach::kernels {

// Runs the tasks of one loop at a time on the caller's thread and `threads - 1` others. A loop ends when its
// tasks do, so a worker that the system has put aside holds nobody up. Tasks must not throw.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls body(task, thread) for each task below `count`.
  template <class Body>
  void for_each(std::int64_t count, const Body& body) {
    run({[](const void* self, std::int64_t task, int thread) {
           (*static_cast<const Body*>(self))(task, thread);
         },
         &body, static_cast<std::int32_t>(count)});
  }

  // Calls body(begin, end, thread) on a few ranges a thread, which start at multiples of `grain`. They get
  // shorter and shorter, so that the threads finish together.
  template <class Body>
  void for_ranges(std::int64_t count, std::int64_t grain, const Body& body) {
    const std::int64_t grains = ceil_div(count, grain);
    const std::int64_t tasks = std::min(grains, std::int64_t{kRangesPerThread} * threads());
    const auto start = [&](std::int64_t task) {
      const std::int64_t left = tasks - task;
      return std::min(count, (grains - left - (grains - tasks) * left * left / (tasks * tasks)) * grain);
    };
    for_each(tasks, [&](std::int64_t task, int thread) { body(start(task), start(task + 1), thread); });
  }

 private:
  // Enough to even out a late start, and few enough that each range is a long stream of memory.
  static constexpr int kRangesPerThread = 4;

  struct Loop {
    void (*call)(const void* body, std::int64_t task, int thread);
    const void* body;
    std::int32_t count;
  };

  void run(const Loop& loop);
  void take_tasks(int thread);
  void work(int thread);
  void stop();

  Loop loop_{};
  std::atomic<bool> stopping_{false};
  // Each claim is one subtraction, which never has to be tried again, so it may go below zero.
  alignas(64) std::atomic<std::int32_t> unclaimed_{0};
  alignas(64) std::atomic<std::int32_t> unfinished_{0};
  std::vector<std::jthread> workers_;
};

}  // namespace longreach::kernels
