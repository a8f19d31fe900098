#include "kernels/collectives/sum.h"

#include <array>

namespace longreach::kernels {

void sum_in_order(std::span<float* const> terms, std::int64_t count, std::span<float* const> outs) {
  std::array<float, 1024> sums;  // They stay in the nearest cache.
  for (std::int64_t first = 0; first < count; first += std::ssize(sums)) {
    const std::int64_t size = std::min(std::ssize(sums), count - first);
    std::copy_n(terms.front() + first, size, sums.begin());
    for (const float* term : terms.subspan(1)) {
      for (std::int64_t i = 0; i < size; ++i) sums[i] += term[first + i];
    }
    for (float* out : outs) std::copy_n(sums.begin(), size, out + first);
  }
}

}  // namespace longreach::kernels
