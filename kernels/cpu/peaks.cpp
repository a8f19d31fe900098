#include <chrono>

#include "kernels/cpu/device.h"
#include "kernels/cpu/matmul_formats.h"

LONGREACH_BEGIN_ISA
namespace {

// The compiler must take it that this is read, and that any memory has changed.
void touch(const void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

// Of the fastest run in a quarter of a second, or of three.
template <class Run>
double runs_per_second(const Run& run) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(250);
  Clock::duration least = Clock::duration::max();
  for (int round = 0; round < 3 || Clock::now() < end; ++round) {
    const Clock::time_point start = Clock::now();
    run();
    least = std::min(least, Clock::now() - start);
  }
  return 1 / std::chrono::duration<double>(least).count();
}

}  // namespace

std::optional<PeakRates> CpuDevice::measure_peaks(std::span<const std::byte> memory) {
  constexpr std::int64_t kRunBytes = 256;
  const auto read = [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    Ints all{};
    for (const std::byte* at = memory.data() + begin * kRunBytes; at < memory.data() + end * kRunBytes;
         at += kRunBytes) {
      prefetch_weights(at, kRunBytes);
      LONGREACH_UNROLLED_FOR(std::size_t i = 0; i < kRunBytes; i += sizeof(Ints)) all |= load<Ints>(at + i);
    }
    const Ints kept = all;
    touch(&kept);
  };

  constexpr std::int64_t kSteps = 1 << 20;
  const auto multiply = [](std::int64_t /*task*/, int /*thread*/) {
    Ints operands[kTileVectors + kTileRows] = {};
    Ints sums[kTileRows][kTileVectors] = {};
#pragma GCC unroll 8
    for (std::int64_t step = 0; step < kSteps; ++step) {
      touch(operands);
      LONGREACH_UNROLLED_FOR(int r = 0; r < kTileRows; ++r) {
        const Ints x = splat_word(&operands[kTileVectors + r]);
        LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
          sums[r][v] = dot_bytes(sums[r][v], operands[v], x);
      }
    }
    LONGREACH_UNROLLED_FOR(int r = 0; r < kTileRows; ++r) operands[r] = sums[r][0] ^ sums[r][1];
    touch(operands);
  };

  const auto products = static_cast<double>(pool_.threads() * kSteps * kTileRows * kPanelWidth * 4);
  return PeakRates{static_cast<double>(memory.size()) *
                       runs_per_second([&] { pool_.for_ranges(std::ssize(memory) / kRunBytes, 1, read); }),
                   products * runs_per_second([&] { pool_.for_each(pool_.threads(), multiply); })};
}

LONGREACH_END_ISA
