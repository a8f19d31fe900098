#pragma once

#include <functional>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "engine/plan/device_choice.h"
#include "engine/runtime.h"
#include "kernels/collectives/barrier.h"

namespace longreach::executor {

// A thread for each of a process's ranks, of which the first is the caller's.
class ThreadGroup {
 public:
  explicit ThreadGroup(int size) : barrier_(size) {
    try {
      for (int index = 1; index < size; ++index) threads_.emplace_back([this, index] { serve(index); });
    } catch (...) {
      barrier_.break_up();
      throw;
    }
  }
  ~ThreadGroup() { barrier_.break_up(); }

  // Calls work(index) on all of them at once, and waits. It must not throw.
  void run(const std::function<void(int)>& work) {
    work_ = &work;
    take_turn(0);
  }

 private:
  void serve(int index) {
    while (take_turn(index)) {
    }
  }

  bool take_turn(int index) {
    if (!barrier_.arrive_and_wait()) return false;
    (*work_)(index);
    return barrier_.arrive_and_wait();
  }

  kernels::Barrier barrier_;
  const std::function<void(int)>* work_ = nullptr;
  std::vector<std::jthread> threads_;
};

}  // namespace longreach::executor

struct longreach::Runtime::Impl {
  // What one engine's plan adds to the process, in bytes.
  struct Claim {
    std::int64_t ram = 0;
    std::vector<std::int64_t> gpus;  // For each rank.
  };

  // Chooses and opens devices for the job, unless an engine has some. Returns the job on those. Throws as
  // choose_devices(), and std::invalid_argument if it asks for others.
  Job open(Job job, const Observer& observer);
  // What `engine` has to plan with. The others' claims count as taken, even where they have yet to touch
  // them. What it has loaded counts as free.
  Machine machine_for(const void* engine, const EngineOptions& options, std::vector<kernels::Card> cards,
                      std::int64_t loaded_bytes = 0) const;

  DeviceChoice choice;  // Its job is that of the first engine.
  std::optional<executor::ThreadGroup> threads;
  std::map<const void*, Claim> claims;
};
