#pragma once

#include <cstdint>
#include <iterator>
#include <random>
#include <utility>

namespace longreach::tools {

// Seeded choices that are the same with every standard library, which its distributions are not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : generator_(seed) {}

  std::uint64_t bits() { return generator_(); }
  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(bits() % count); }
  // From 0, and below 1.
  double share() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

  template <class Items>
  void shuffle(Items& items) {
    for (std::int64_t count = std::ssize(items); count > 1; --count)
      std::swap(items[count - 1], items[below(count)]);
  }

 private:
  std::mt19937_64 generator_;
};

}  // namespace longreach::tools
