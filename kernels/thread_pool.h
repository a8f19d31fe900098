#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "kernels/tensor.h"

namespace longreach::kernels {

// Runs the tasks of one loop at a time on the caller's thread and `threads - 1` others. A loop ends when its
// tasks do, so a worker that the system has put aside holds nobody up. Tasks must not throw.
//
// A loop is cut into equal shares. A thread takes the tasks of its own share in order, and then steals those
// of the others. So loops over the same rows find them in the same core's cache.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }
  // One for each of a few threads. Many threads have one among them.
  int shares() const { return share_count_; }

  // Calls body(task, thread) for each task below `count`.
  template <class Body>
  void for_each(std::int64_t count, const Body& body) {
    run({[](const void* self, std::int64_t task, int thread) {
           (*static_cast<const Body*>(self))(task, thread);
         },
         &body, static_cast<std::int32_t>(count)});
  }

  // Calls body(begin, end, thread) on a few ranges a thread, which start at multiples of `grain`. Those of a
  // share get shorter and shorter, so that the threads finish together.
  template <class Body>
  void for_ranges(std::int64_t count, std::int64_t grain, const Body& body) {
    const std::int64_t grains = ceil_div(count, grain);
    const std::int64_t parts = grains >= share_count_ ? share_count_ : 1;
    const std::int64_t tasks = std::min(grains / parts, kRangesPerThread * threads() / parts);
    const auto start = [&](std::int64_t task) {
      const std::int64_t part = task / tasks;
      const std::int64_t end = grains * (part + 1) / parts;
      const std::int64_t spare = end - grains * part / parts - tasks;
      const std::int64_t left = tasks - task % tasks;
      return std::min(count, (end - left - spare * left * left / (tasks * tasks)) * grain);
    };
    for_each(parts * tasks,
             [&](std::int64_t task, int thread) { body(start(task), start(task + 1), thread); });
  }

 private:
  // Enough to even out a late start, and few enough that each range is a long stream of memory.
  static constexpr std::int64_t kRangesPerThread = 4;
  // With more, a share of a page's rows would be too few for each weight that it reads.
  static constexpr int kMostShares = 4;

  struct Loop {
    void (*call)(const void* body, std::int64_t task, int thread);
    const void* body;
    std::int32_t end;  // Of the tasks.
  };

  struct alignas(64) Share {
    Loop loop{};
    // Each claim is one subtraction, which never has to be tried again, so it may go below zero.
    std::atomic<std::int32_t> unclaimed{0};
  };

  void run(const Loop& loop);
  void take_tasks(int thread);
  void work(int thread);
  void stop();

  std::array<Share, kMostShares> shares_;
  alignas(64) std::atomic<std::int32_t> unfinished_{0};
  alignas(64) std::atomic<bool> stopping_{false};
  int share_count_;
  std::vector<std::jthread> workers_;
};

}  // namespace longreach::kernels
