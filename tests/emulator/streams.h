#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "tests/emulator/random.h"

namespace longreach::emulator {

// Queues of work that run as late as they may, on the thread that waits. What the work throws passes through.
class Streams {
 public:
  // The moment when a stream has done so many items. The default is already past.
  struct Point {
    int stream = 0;
    std::int64_t position = 0;
  };

  // What an item still waits for: a point, or kNever if that has yet to be queued.
  using Gate = std::function<Point()>;
  static constexpr int kNever = -1;

  explicit Streams(std::uint32_t seed) : random_(seed) {}

  int create() {
    queues_.emplace_back();
    return static_cast<int>(queues_.size()) - 1;
  }

  void enqueue(int stream, std::function<void()> work, Gate gate = {}) {
    queues_[stream].items.push_back({std::move(work), std::move(gate)});
  }
  void enqueue_wait(int stream, Point point) {
    enqueue(stream, {}, [point] { return point; });
  }

  Point end_of(int stream) const {
    return {stream, queues_[stream].done + std::ssize(queues_[stream].items)};
  }
  bool reached(Point point) const {
    return point.stream != kNever && (point.position == 0 || queues_[point.stream].done >= point.position);
  }

  // Half of all waits run nothing but what they need, which shows work that starts too early. The others let
  // the remaining work interleave or go first, which shows work that overwrites too early. It stops
  // short at a gate that only more work can open.
  void run_until(Point point) {
    constexpr std::uint32_t kPercentages[] = {0, 0, 50, 97};
    const std::uint32_t eagerness = kPercentages[random_.below(std::size(kPercentages))];
    while (!reached(point) && needed_for(point) != kNever) {
      run_others(needed_for(point), eagerness);
      if (!reached(point) && needed_for(point) != kNever) run_next(needed_for(point));
    }
    run_others(-1, eagerness);
  }

  // Like reached(), but a caller that keeps asking gets there.
  bool poll(Point point) {
    if (!reached(point) && random_.below(4) == 0) run_until(point);
    return reached(point);
  }

  void run_all() {
    for (int stream = 0; stream < std::ssize(queues_); ++stream) run_until(end_of(stream));
  }

 private:
  struct Item {
    std::function<void()> work;
    Gate gate;

    Point after() const { return gate ? gate() : Point(); }
  };
  struct Queue {
    std::deque<Item> items;
    std::int64_t done = 0;
  };

  // The stream whose next item can run, and stands in the way of the point.
  int needed_for(Point point) const {
    if (point.stream == kNever) return kNever;
    const Point after = queues_[point.stream].items.front().after();
    return reached(after) ? point.stream : needed_for(after);
  }

  void run_others(int except, std::uint32_t percentage) {
    while (random_.below(100) < percentage) {
      int chosen = -1;
      for (int stream = 0, runnable = 0; stream < std::ssize(queues_); ++stream) {
        const std::deque<Item>& items = queues_[stream].items;
        if (stream == except || items.empty() || !reached(items.front().after())) continue;
        if (random_.below(++runnable) == 0) chosen = stream;
      }
      if (chosen < 0) return;
      run_next(chosen);
    }
  }

  void run_next(int stream) {
    Queue& queue = queues_[stream];
    const Item item = std::move(queue.items.front());
    queue.items.pop_front();
    ++queue.done;
    if (item.work) item.work();
  }

  std::deque<Queue> queues_;
  Random random_;
};

}  // namespace longreach::emulator
