#pragma once

#include <list>

#include "engine/serve/job.h"

namespace longreach::serve {

// Decides which jobs run, and which of them takes the next step. One thread uses it.
//
// Decoding and short prompts are quick work, and long prompts are bulk. While there is both, each gets half
// of the time.
class Scheduler {
 public:
  Scheduler(Workshop& workshop, const Room& room) : workshop_(workshop), room_(room) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  void add(std::list<Job>& jobs);
  // False if there was nothing to do. A job's failure goes to its mailbox, and only the device's passes
  // through as well.
  bool step();
  void fail_all(const std::exception_ptr& failure);

 private:
  void retire();
  void admit();
  bool admit(std::int64_t share);
  void start(std::list<Job>::iterator job);
  Job* next_to_advance(bool bulk);
  void decode();

  Workshop& workshop_;
  Room room_;
  std::list<Job> waiting_;
  std::list<Job> running_;
  bool may_admit_ = false;
  double quick_credit_ = 0;  // The seconds that bulk has had beyond quick work.
  bool oldest_next_ = false;
};

}  // namespace longreach::serve
