#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>

namespace longreach::storage {

using Write = std::function<std::error_code()>;

// Writes in order, on a thread of its own, behind the one thread that drives it. What a write uses must
// last, unchanged, until it is popped or the queue is destroyed, which waits for all of them.
class WriteQueue {
 public:
  // One write goes out while the next is made ready.
  static constexpr std::int64_t kDepth = 2;

  WriteQueue();
  ~WriteQueue();

  // The writes pushed and not yet popped.
  std::int64_t size() const { return pushed_ - popped_; }
  // The size must be below kDepth.
  void push(Write write);
  // Whether pop() would return at once.
  bool ready() const;
  // Waits for the oldest write, of which there must be one, and returns its outcome.
  [[nodiscard]] std::error_code pop();

 private:
  struct Entry {
    Write write;
    std::error_code outcome;
  };

  void run();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Entry, kDepth> entries_;
  std::int64_t pushed_ = 0;
  std::int64_t written_ = 0;
  std::int64_t popped_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace longreach::storage
