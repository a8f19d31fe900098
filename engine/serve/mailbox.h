#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <utility>

#include "engine/service.h"

namespace longreach::serve {

// Where the jobs of one submission leave their results for its ticket. Any thread may use it.
class Mailbox {
 public:
  explicit Mailbox(std::int64_t choices) : open_choices_(choices) {}

  void post(Update update) {
    const std::scoped_lock lock(mutex_);
    open_choices_ -= update.finish ? 1 : 0;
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
    abandon();
    changed_.notify_one();
  }

  void abandon() { abandoned_ = true; }
  bool abandoned() const { return abandoned_; }

  std::vector<Update> collect(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [&] { return !updates_.empty() || failure_ || open_choices_ == 0; });
    if (updates_.empty() && failure_) std::rethrow_exception(failure_);
    return std::exchange(updates_, {});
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
  std::int64_t open_choices_;
  Usage usage_;
  std::exception_ptr failure_;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace longreach::serve
