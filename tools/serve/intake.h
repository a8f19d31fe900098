#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <mutex>
#include <string>

#include "engine/observer.h"
#include "tools/commands.h"
#include "tools/serve/exchange.h"
#include "tools/serve/json_stream.h"
#include "tools/serve/memory_budget.h"

namespace longreach::tools {

// How long a connection's thread waits for the engine before it looks after its client.
inline constexpr std::chrono::milliseconds kPatience(50);

// What the requests in hand share. The command must outlive it.
struct Intake {
  const ServeCommand& command;
  MemoryBudget budget{command.max_body};
  std::atomic<int> in_hand = 0;
  // Large requests take turns at each of these, which need the most RAM.
  std::mutex parsing;
  std::mutex tokenizing;
};

// A request that has arrived whole, and is not yet answered, with its part of the memory budget. It is for
// the connection's thread, and for the work that this attends to.
class InHand {
 public:
  // Reads the body. Throws as the connection and a lease do.
  InHand(Intake& intake, Exchange& request);
  ~InHand();

  std::string take_body() { return std::exchange(body_, {}); }
  // What is fetched or loaded counts as part of the body. Throws std::invalid_argument beyond --max-body.
  void add_bytes(std::int64_t bytes);
  // For one that will take much RAM, though its body is small.
  void set_large() { large_ = true; }
  std::unique_lock<std::mutex> parsing_turn() const { return turn(intake_.parsing); }
  std::unique_lock<std::mutex> tokenizing_turn() const { return turn(intake_.tokenizing); }

  // Does long work on another thread, while this one looks after the client.
  template <class Work>
  auto attend(Work work) {
    auto result = std::async(std::launch::async, std::move(work));
    keep_alive_until([&] { return result.wait_for(kPatience) == std::future_status::ready; });
    return result.get();
  }
  // For that work to call. It throws ClientGone once nobody waits for the result.
  std::function<void()> poll() const;
  Observer observer() const;

  // Sends the JSON that `write` gives the sink, from data that takes so much RAM.
  void send(std::int64_t held_bytes, const std::function<void(const Sink&)>& write);

  Exchange& exchange;
  MemoryBudget::Lease lease;

 private:
  std::unique_lock<std::mutex> turn(std::mutex& mutex) const;
  void keep_alive_until(const std::function<bool()>& ready);

  Intake& intake_;
  std::string body_;
  std::int64_t bytes_ = 0;
  bool large_ = false;
  std::atomic<bool> abandoned_ = false;
};

}  // namespace longreach::tools
