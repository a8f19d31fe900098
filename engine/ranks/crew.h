#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "kernels/collectives/barrier.h"

namespace longreach::ranks {

// A thread for each of a process's ranks, of which the first is the caller's.
class Crew {
 public:
  explicit Crew(int size) : barrier_(size) {
    try {
      for (int index = 1; index < size; ++index) threads_.emplace_back([this, index] { serve(index); });
    } catch (...) {
      barrier_.break_up();
      throw;
    }
  }
  ~Crew() { barrier_.break_up(); }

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

}  // namespace longreach::ranks
