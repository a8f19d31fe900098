#include "models/text/jinja/budget.h"

#include <fmt/core.h>

#include <utility>

#include "models/text/jinja/error.h"

namespace longreach::models::jinja {
namespace {

thread_local Budget* current = nullptr;

}  // namespace

// Ten million steps take a fraction of a second. tojson makes a text up to six times as long.
Budget::Budget(std::int64_t input_bytes)
    : max_steps_(10'000'000 + 2 * input_bytes),
      max_memory_((64 << 20) + 32 * input_bytes),
      max_output_((4 << 20) + 8 * input_bytes) {
  current = this;
}

Budget::~Budget() { current = nullptr; }

void Budget::spend_bytes(std::int64_t bytes) {
  if (current == nullptr) return;
  current->work_ += bytes;
  if (current->work_ > current->max_steps_ * kStepBytes) {
    throw Error(fmt::format("it takes more than {} steps", current->max_steps_));
  }
}

void Budget::check_output(std::int64_t bytes) const {
  if (bytes > max_output_) throw Error(fmt::format("it writes more than {} MiB", max_output_ >> 20));
}

Lease::Lease() : budget_(current) {}

Lease::Lease(Lease&& other) noexcept : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}

Lease& Lease::operator=(Lease&& other) noexcept {
  std::swap(budget_, other.budget_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Lease::~Lease() {
  if (budget_ != nullptr) budget_->memory_ -= bytes_;
}

void Lease::grow(std::int64_t bytes) {
  if (budget_ == nullptr) return;
  if (bytes > budget_->max_memory_ - budget_->memory_) {
    throw Error(fmt::format("it needs more than {} MiB of memory", budget_->max_memory_ >> 20));
  }
  bytes_ += bytes;
  budget_->memory_ += bytes;
  Budget::spend_bytes(bytes);
}

Level::Level(int& depth, int limit) : depth_(depth) {
  check_depth(depth + 1, limit);
  ++depth_;
}

void check_depth(int depth, int limit) {
  if (depth > limit) throw Error(fmt::format("it nests more than {} levels deep", limit));
}

}  // namespace longreach::models::jinja
