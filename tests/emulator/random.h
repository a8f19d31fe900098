#pragma once

#include <cstdint>

namespace longreach::emulator {

// A linear congruential generator, which is quick and the same with every standard library.
class Random {
 public:
  explicit Random(std::uint32_t seed) : state_(seed * 0x9E3779B97F4A7C15U) {}

  std::uint32_t below(std::uint32_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return (state_ >> 32) * limit >> 32;
  }

 private:
  std::uint64_t state_;
};

}  // namespace longreach::emulator
