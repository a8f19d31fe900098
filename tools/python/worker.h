#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "tools/python/call.h"

namespace longreach::tools::python {

// A thread that runs calls one at a time, in the order in which they came from any threads. It never enters
// Python, and so needs no GIL. It takes no signals, which so reach the thread that waits.
class Worker {
 public:
  Worker();
  ~Worker();

  // Throws Misuse after close(), and as Call::make_way() does.
  std::shared_ptr<Call> submit(Call::Work work);
  // Cancels every call, and ends the thread after this work. If it is closed already, the work is not done.
  std::shared_ptr<Call> close(Call::Work last);
  bool closed() const;

  // The one that is running. Only its own work may ask.
  Call& call() const { return *running_; }

 private:
  void serve();

  mutable std::mutex mutex_;
  std::condition_variable submitted_;
  std::deque<std::shared_ptr<Call>> calls_;  // With the one that is running.
  Call* running_ = nullptr;
  bool closed_ = false;
  std::jthread thread_;
};

}  // namespace longreach::tools::python
