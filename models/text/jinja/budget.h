#pragma once

#include <cstdint>

namespace longreach::models::jinja {

// A template comes with a download, so nothing that it does is unbounded. Published ones stay far below
// these limits.
inline constexpr std::int64_t kMaxSourceBytes = 1 << 20;
inline constexpr int kMaxNesting = 128;    // of tags, of expressions, and of lists and dicts
inline constexpr int kMaxRecursion = 512;  // tags and expressions under way at once, through macros

// Reading or writing this many bytes counts as one step.
inline constexpr std::int64_t kStepBytes = 64;

// The time and memory that one rendering may take; both grow linearly with its input. While a budget lives,
// everything that its thread does to texts and values is charged to it, so that no filter can forget to. It
// must outlive whatever was charged to it, and passing a limit throws Error.
class Budget {
 public:
  explicit Budget(std::int64_t input_bytes);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  static void spend_bytes(std::int64_t bytes);
  static void spend_steps(std::int64_t steps) { spend_bytes(steps * kStepBytes); }

  void check_output(std::int64_t bytes) const;

 private:
  friend class Lease;

  std::int64_t max_steps_;
  std::int64_t max_memory_;
  std::int64_t max_output_;
  std::int64_t work_ = 0;  // in bytes
  std::int64_t memory_ = 0;
};

// Memory that counts against the thread's budget, if it has one, until the lease ends.
class Lease {
 public:
  Lease();
  Lease(Lease&& other) noexcept;
  Lease& operator=(Lease&& other) noexcept;
  ~Lease();

  void grow(std::int64_t bytes);

 private:
  Budget* budget_;
  std::int64_t bytes_ = 0;
};

// One level of a recursion, for the length of a scope. Throws Error beyond the limit.
class Level {
 public:
  Level(int& depth, int limit);
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  int& depth_;
};

void check_depth(int depth, int limit);

}  // namespace longreach::models::jinja
