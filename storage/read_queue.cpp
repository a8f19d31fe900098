#include "storage/read_queue.h"

#include <fmt/core.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace longreach::storage {
namespace {

class ThreadQueue final : public ReadQueue {
 public:
  explicit ThreadQueue(FileSystem& file_system) : file_system_(file_system) {
    completions_.reserve(kDepth);
    for (int i = 0; i < kThreads; ++i) {
      threads_.emplace_back([this](const std::stop_token& stop) { run(stop); });
    }
  }

  void push(const Read& read) override {
    const std::lock_guard lock(mutex_);
    reads_.push_back(&read);
  }

  void submit() override { submitted_.notify_all(); }

  Completion wait() override {
    std::unique_lock lock(mutex_);
    if (!reads_.empty()) submit();
    completed_.wait(lock, [this] { return !completions_.empty(); });
    const Completion completion = completions_.back();
    completions_.pop_back();
    return completion;
  }

 private:
  // They sleep on the disk, so their number is a queue depth and owes nothing to the cores.
  static constexpr int kThreads = 8;

  void run(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (submitted_.wait(lock, stop, [this] { return !reads_.empty(); })) {
      const Read* read = reads_.front();
      reads_.pop_front();
      lock.unlock();
      const std::int64_t result = file_system_.read(read->file->descriptor(), read->parts, read->offset);
      lock.lock();
      completions_.push_back({read, result});
      completed_.notify_one();
    }
  }

  FileSystem& file_system_;
  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::condition_variable completed_;
  std::deque<const Read*> reads_;
  std::vector<Completion> completions_;
  std::vector<std::jthread> threads_;  // Last, so that they stop before what they use goes.
};

}  // namespace

std::int64_t Read::size() const {
  std::size_t total = 0;
  for (const iovec& part : parts) total += part.iov_len;
  return static_cast<std::int64_t>(total);
}

void Completion::finish() const {
  if (result != read->size()) read->file->read(read->parts, read->offset);
}

std::unique_ptr<ReadQueue> open_read_queue(FileSystem& file_system, const Warn& warn) {
  try {
    return file_system.open_ring();
  } catch (const std::system_error& error) {
    if (warn) {
      warn(fmt::format("io_uring is not available ({}), so the store is read by threads, which is slower",
                       error.code().message()));
    }
    return std::make_unique<ThreadQueue>(file_system);
  }
}

}  // namespace longreach::storage
