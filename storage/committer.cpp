#include "storage/committer.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>

#include "storage/transaction.h"

namespace longreach::storage {
namespace {

using Clock = std::chrono::steady_clock;

// However fast pages come, the store's lock is free for others most of the time.
constexpr int kRestPerWork = 4;
constexpr Clock::duration kLongestRest = std::chrono::milliseconds(250);

}  // namespace

Committer::Committer(const Folder& folder) : folder_(folder), thread_([this] { run(); }) {}

Committer::~Committer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Committer::add(const Page& page) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(page);
  }
  changed_.notify_all();
}

void Committer::check() const {
  const std::lock_guard lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void Committer::flush(const Warn& warn) {
  std::unique_lock lock(mutex_);
  ++flushing_;
  changed_.notify_all();
  changed_.wait(lock, [this] { return failure_ || (waiting_.empty() && !busy_); });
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
    const std::vector<Page> pages = std::exchange(waiting_, {});
    busy_ = true;
    lock.unlock();
    const Clock::time_point start = Clock::now();
    std::exception_ptr failure;
    try {
      commit(pages);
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

void Committer::commit(const std::vector<Page>& pages) {
  std::set<const File*> files;
  for (const Page& page : pages) files.insert(page.file);
  for (const File* file : files) file->sync();

  const auto warn_later = [this](std::string_view warning) {
    const std::lock_guard lock(mutex_);
    if (std::ranges::find(warnings_, warning) == warnings_.end()) warnings_.emplace_back(warning);
  };
  transact(folder_, warn_later, [&](const Transaction& transaction) {
    for (const Page& page : pages) {
      // If two commands read the same text, the first to finish a page names it. The record is written again,
      // since that command may have been killed before it was durable.
      const std::optional<PageRecord> named = transaction.catalogue.find_page(page.key);
      transaction.catalogue.put(page.key, {named && !named->damaged ? named->place : page.place});
    }
    transaction.catalogue.commit();
  });
}

}  // namespace longreach::storage
