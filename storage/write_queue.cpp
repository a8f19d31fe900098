#include "storage/write_queue.h"

#include <utility>

namespace longreach::storage {

WriteQueue::WriteQueue() : thread_([this] { run(); }) {}

WriteQueue::~WriteQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void WriteQueue::push(Write write) {
  {
    const std::lock_guard lock(mutex_);
    entries_[pushed_++ % kDepth].write = std::move(write);
  }
  changed_.notify_all();
}

bool WriteQueue::ready() const {
  const std::lock_guard lock(mutex_);
  return written_ > popped_;
}

std::error_code WriteQueue::pop() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return written_ > popped_; });
  return std::exchange(entries_[popped_++ % kDepth], {}).outcome;
}

void WriteQueue::run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || pushed_ > written_; });
    if (pushed_ == written_) return;
    Entry& entry = entries_[written_ % kDepth];
    lock.unlock();
    entry.outcome = entry.write();
    lock.lock();
    ++written_;
    changed_.notify_all();
  }
}

}  // namespace longreach::storage
