#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "engine/api/input_processor.h"
#include "engine/scheduler/output_queue.h"

namespace longreach {

// Carries out a service's request on the whole text. It only waits: each section is a request of its own to
// the service's scheduler, and so takes its turn among the others.
class SurveyThread {
 public:
  // Hands the scheduler a request. Any thread may call it.
  using Submit = std::function<void(EngineRequest, std::shared_ptr<OutputQueue>)>;

  // It ends soon after `output` is abandoned. Throws std::invalid_argument for a request that sections cannot
  // serve, and its ContextTooLong. The capacity must outlive it.
  SurveyThread(const Capacity& capacity, EngineRequest request, std::shared_ptr<OutputQueue> output,
               Submit submit);

  bool done() const { return done_; }

 private:
  std::atomic<bool> done_ = false;
  std::jthread thread_;
};

}  // namespace longreach
