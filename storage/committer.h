#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "storage/folder.h"

namespace longreach::storage {

// Has written pages made durable and named, on a thread of its own. Pages that come while it is busy go
// together. Any thread may call it.
class Committer {
 public:
  using Commit = std::function<void(const std::vector<std::int64_t>& pages, const Warn& warn)>;

  explicit Committer(Commit commit);
  // Commits what is left, as far as it can.
  ~Committer();

  // A page that `can_wait` goes with the next that cannot, or after half a minute.
  void add(std::int64_t page, bool can_wait);
  // It keeps warnings for flush().
  Warn warn_later();
  // Throws StoreError if a commit has failed. None follows a failure: after a failed sync, a later one may
  // succeed though the bytes are gone.
  void check() const;
  // Waits for all that was added, or only for those that cannot wait, passes on the warnings, and checks.
  void flush(const Warn& warn, bool all);

 private:
  using Clock = std::chrono::steady_clock;

  void run();

  Commit commit_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::int64_t> waiting_;
  bool due_ = false;  // Whether they are to go now.
  bool busy_ = false;
  int flushing_ = 0;
  bool stopping_ = false;
  std::vector<std::string> warnings_;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace longreach::storage
