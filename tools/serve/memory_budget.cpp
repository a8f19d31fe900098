#include "tools/serve/memory_budget.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <utility>

#include "engine/service.h"
#include "tools/quantity.h"
#include "tools/serve/api_error.h"
#include "tools/serve/connection.h"
#include "tools/stopwatch.h"

namespace longreach::tools {
namespace {

// The large bodies that may be held at once, in units of the largest.
constexpr std::int64_t kBodiesHeld = 2;
// For each byte of a body: its copies, tokens and offsets while it waits, and more while it is prepared.
constexpr std::int64_t kRamPerHeldByte = 6;
constexpr std::int64_t kRamPerPreparedByte = 16;
// Their stacks, buffers and small bodies.
constexpr std::int64_t kRamForConnections = 32 << 20;
// Output may also take what bodies leave of theirs.
constexpr std::int64_t kRamForOutput = 32 << 20;
// Long enough for those that hold the room to prove slow.
constexpr double kLongestWaitSeconds = 3 * kSlowSeconds;
constexpr std::chrono::milliseconds kRecheckTime(50);
constexpr std::int64_t kTrimBytes = 4 << 20;

// In steps, so that a trickle seldom asks for more.
std::int64_t ram_of_body(std::int64_t bytes) {
  return bytes <= kSmallBody ? 0 : (bytes + kSmallBody - 1) / kSmallBody * kSmallBody * kRamPerHeldByte;
}

}  // namespace

std::int64_t request_ram_bytes(std::int64_t max_body) {
  return kRamForConnections + kRamForOutput + kBodiesHeld * ram_of_body(max_body) +
         max_body * kRamPerPreparedByte;
}

MemoryBudget::MemoryBudget(std::int64_t max_body)
    : body_limit_(kBodiesHeld * ram_of_body(max_body)), total_limit_(body_limit_ + kRamForOutput) {}

void MemoryBudget::release(Holding& holding) {
  bodies_ -= std::exchange(holding.body, 0);
  outputs_ -= std::exchange(holding.output, 0);
  released_.notify_all();
}

void MemoryBudget::evict(Holding& holding) {
  holding.evicted = true;
  release(holding);
}

bool MemoryBudget::evict_slow_body(const Holding& spared) {
  const auto gain = [&](const Holding& other) { return other.slow && &other != &spared ? other.body : 0; };
  Holding& largest = *std::ranges::max_element(holdings_, {}, gain);
  if (gain(largest) == 0) return false;
  evict(largest);
  return true;
}

// Output exists before it is counted, so it cannot wait. If no slow client has any, the most of it goes.
void MemoryBudget::enforce_total() {
  while (bodies_ + outputs_ > total_limit_) {
    evict(*std::ranges::max_element(holdings_, {}, [](const Holding& holding) {
      return std::pair(holding.slow ? holding.body + holding.output : 0, holding.output);
    }));
  }
}

MemoryBudget::Lease::Lease(MemoryBudget& budget) : budget_(budget) {
  const std::scoped_lock lock(budget_.mutex_);
  holding_ = budget_.holdings_.emplace(budget_.holdings_.end());
}

MemoryBudget::Lease::~Lease() {
  std::unique_lock lock(budget_.mutex_);
  budget_.release(*holding_);
  budget_.holdings_.erase(holding_);
  budget_.untrimmed_ += ram_of_body(body_bytes_) + peak_output_;
  if (budget_.untrimmed_ < kTrimBytes) return;
  budget_.untrimmed_ = 0;
  lock.unlock();
  malloc_trim(0);
}

void MemoryBudget::Lease::require_not_evicted() const {
  if (!holding_->evicted) return;
  if (holding_->slow)
    throw ApiError(408, "The connection was slow, and other requests needed its memory. Try again.");
  throw QueueFull(fmt::format(
      "The requests in hand and their output take {} already. Try again soon, ask for less output, or raise "
      "the server's --max-body.",
      format_size(budget_.total_limit_)));
}

void MemoryBudget::Lease::add_body(std::int64_t bytes) {
  std::unique_lock lock(budget_.mutex_);
  require_not_evicted();
  body_bytes_ += bytes;
  const std::int64_t more = ram_of_body(body_bytes_) - holding_->body;
  const bool was_slow = holding_->slow;
  for (const Stopwatch waiting; budget_.bodies_ + more > budget_.body_limit_;) {
    if (budget_.evict_slow_body(*holding_)) continue;
    // Uploads that wait for each other's room would otherwise all fail.
    holding_->slow |= waiting.seconds() >= kSlowSeconds;
    budget_.released_.wait_for(lock, kRecheckTime);
    if (!holding_->evicted && waiting.seconds() < kLongestWaitSeconds) continue;
    budget_.evict(*holding_);
    throw QueueFull(
        fmt::format("The bodies of the requests in hand take {} already. Try again soon, or raise the "
                    "server's --max-body.",
                    format_size(budget_.body_limit_ / kRamPerHeldByte)));
  }
  holding_->slow = was_slow;
  holding_->body += more;
  budget_.bodies_ += more;
  budget_.enforce_total();
  require_not_evicted();
}

void MemoryBudget::Lease::hold_output(std::int64_t bytes) {
  const std::scoped_lock lock(budget_.mutex_);
  require_not_evicted();
  peak_output_ = std::max(peak_output_, bytes);
  budget_.outputs_ += bytes - std::exchange(holding_->output, bytes);
  budget_.enforce_total();
  require_not_evicted();
}

void MemoryBudget::Lease::set_slow(bool slow) {
  const std::scoped_lock lock(budget_.mutex_);
  require_not_evicted();
  holding_->slow = slow;
}

}  // namespace longreach::tools
