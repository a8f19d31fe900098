#include "storage/committer.h"

#include <algorithm>
#include <utility>

namespace longreach::storage {
namespace {

// However fast pages come, the store's lock is free for others most of the time.
constexpr int kRestPerWork = 4;
constexpr std::chrono::steady_clock::duration kLongestRest = std::chrono::milliseconds(250);
// A commit writes some tens of kilobytes, which is more than a slow log does in this time.
constexpr std::chrono::seconds kLongestDelay(30);

}  // namespace

Committer::Committer(Commit commit) : commit_(std::move(commit)), thread_([this] { run(); }) {}

Committer::~Committer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Committer::add(std::int64_t page, bool can_wait) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(page);
    due_ |= !can_wait;
  }
  changed_.notify_all();
}

Warn Committer::warn_later() {
  return [this](std::string_view warning) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(warnings_, warning) == warnings_.end()) warnings_.emplace_back(warning);
  };
}

void Committer::check() const {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void Committer::flush(const Warn& warn, bool all) {
  std::unique_lock lock(mutex_);
  due_ |= all && !waiting_.empty();
  ++flushing_;
  changed_.notify_all();
  changed_.wait(lock, [this] { return failure_ || (!due_ && !busy_); });
  --flushing_;
  const std::vector<std::string> warnings = std::exchange(warnings_, {});
  lock.unlock();
  for (const std::string& warning : warnings) warn(warning);
  check();
}

void Committer::run() {
  std::unique_lock lock(mutex_);
  while (!failure_) {
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    changed_.wait_for(lock, kLongestDelay, [this] { return stopping_ || due_; });
    const std::vector<std::int64_t> pages = std::exchange(waiting_, {});
    due_ = false;
    busy_ = true;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    std::exception_ptr failure;
    try {
      commit_(pages, warn_later());
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = std::move(failure);
    busy_ = false;
    changed_.notify_all();
    changed_.wait_for(lock, std::min(kRestPerWork * (Clock::now() - start), kLongestRest),
                      [this] { return stopping_ || flushing_ > 0; });
  }
}

}  // namespace longreach::storage
