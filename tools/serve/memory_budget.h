#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>

namespace longreach::tools {

// The RAM that requests may take on their way to the engine, while they wait there, and on their way back.
std::int64_t request_ram_bytes(std::int64_t max_body);

// Caps the RAM of the requests in hand: their bodies, and their output until it is sent. When it runs out,
// the requests of slow clients are evicted, the largest first. Any thread may use it.
class MemoryBudget {
 public:
  class Lease;

  explicit MemoryBudget(std::int64_t max_body);

 private:
  struct Holding {
    std::int64_t body = 0;
    std::int64_t output = 0;
    bool slow = false;
    bool evicted = false;
  };

  // The mutex must be held for these.
  void release(Holding& holding);
  void evict(Holding& holding);
  bool evict_slow_body(const Holding& spared);
  void enforce_total();

  const std::int64_t body_limit_;
  const std::int64_t total_limit_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::list<Holding> holdings_;
  std::int64_t bodies_ = 0;
  std::int64_t outputs_ = 0;
  std::int64_t untrimmed_ = 0;  // Freed, but perhaps still resident.
};

// One request's part of a budget, which must outlive it. Once it is evicted, each call throws QueueFull, or
// ApiError if that was for being slow. The caller then frees what it holds.
class MemoryBudget::Lease {
 public:
  explicit Lease(MemoryBudget& budget);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Waits a few seconds for room, and then throws QueueFull.
  void add_body(std::int64_t bytes);
  void hold_output(std::int64_t bytes);
  void set_slow(bool slow);

 private:
  void require_not_evicted() const;

  MemoryBudget& budget_;
  std::list<Holding>::iterator holding_;
  std::int64_t body_bytes_ = 0;
  std::int64_t peak_output_ = 0;
};

}  // namespace longreach::tools
