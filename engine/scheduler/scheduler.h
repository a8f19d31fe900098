#pragma once

#include <list>

#include "engine/scheduler/request_state.h"

namespace longreach {

// Continuous batching with chunked prefill: it decides which requests run, and which take the next step. All
// that decode share one forward pass, and prompts that are about to end join it. One thread uses it.
//
// In a service, decoding and short prompts are quick work, and long prompts are bulk. While there is both,
// each gets half of the time. Elsewhere every prompt is quick, and so goes before decoding.
class Scheduler {
 public:
  Scheduler(SchedulerDependencies& with, const Reservation& capacity) : with_(with), capacity_(capacity) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  void add(std::list<RequestState>& requests);
  // Whether one more could run soon, for a caller that has more to add.
  bool wants_more() const { return waiting_.empty() && std::ssize(running_) < capacity_.contexts; }
  // False if there was nothing to do. A request's failure goes to its output queue. Only the device's passes
  // through, and an exception that is no std::exception.
  bool step();
  void fail_all(const std::exception_ptr& failure);

 private:
  // Returns whether it succeeded.
  template <class Work>
  bool attempt(RequestState* request, const Work& work);
  void retire();
  void admit();
  bool admit(std::int64_t share);
  void start(std::list<RequestState>::iterator request);
  bool is_bulk(const RequestState& request) const;
  RequestState* next_to_advance(bool bulk);
  void forward(RequestState* first);

  SchedulerDependencies& with_;
  Reservation capacity_;
  std::list<RequestState> waiting_;
  std::list<RequestState> running_;
  bool may_admit_ = false;
  double quick_credit_ = 0;  // The seconds that bulk has had beyond quick work.
  bool decode_owed_ = false;
  bool oldest_next_ = false;
};

}  // namespace longreach
