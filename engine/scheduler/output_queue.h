#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <utility>

#include "engine/request.h"

namespace longreach {

// Where the requests of one submission leave their results. Any thread may use it.
class OutputQueue {
 public:
  explicit OutputQueue(std::int64_t choices) : open_choices_(choices) {}

  void post(Update update) {
    const std::scoped_lock lock(mutex_);
    if (discarded_) return;
    open_choices_ -= update.finish ? 1 : 0;
    posted_bytes_ += update.heap_bytes();
    updates_.push_back(std::move(update));
    changed_.notify_one();
  }

  void count(const Usage& more) {
    const std::scoped_lock lock(mutex_);
    add_to(usage_, more);
  }

  void fail(std::exception_ptr failure) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = std::move(failure);
    abandoned_ = true;
    changed_.notify_one();
  }

  // Nobody will collect any more.
  void discard() {
    const std::scoped_lock lock(mutex_);
    abandoned_ = discarded_ = true;
    updates_ = std::vector<Update>();
  }

  bool abandoned() const { return abandoned_; }

  std::vector<Update> collect(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [&] { return !updates_.empty() || failure_ || open_choices_ == 0; });
    if (updates_.empty() && failure_) std::rethrow_exception(failure_);
    posted_bytes_ = 0;
    return std::exchange(updates_, {});
  }

  // Counts output that a request holds back, or with a negative number no longer does.
  void count_unposted(std::int64_t bytes) { unposted_bytes_ += bytes; }

  std::int64_t held_bytes() const {
    const std::scoped_lock lock(mutex_);
    return unposted_bytes_ + posted_bytes_ + static_cast<std::int64_t>(updates_.capacity() * sizeof(Update));
  }

  // Those that there is still work to do for.
  std::int64_t open_choices() const {
    const std::scoped_lock lock(mutex_);
    return abandoned_ ? 0 : open_choices_;
  }

  bool emptied() const {
    const std::scoped_lock lock(mutex_);
    return open_choices_ == 0 && updates_.empty();
  }

  Usage usage() const {
    const std::scoped_lock lock(mutex_);
    return usage_;
  }

  static void add_to(Usage& total, const Usage& more) {
    total.prompt_tokens += more.prompt_tokens;
    total.cached_tokens += more.cached_tokens;
    total.generated_tokens += more.generated_tokens;
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Update> updates_;
  std::int64_t posted_bytes_ = 0;
  std::atomic<std::int64_t> unposted_bytes_ = 0;
  std::int64_t open_choices_;
  Usage usage_;
  std::exception_ptr failure_;
  std::atomic<bool> abandoned_ = false;
  bool discarded_ = false;
};

}  // namespace longreach
