#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <vector>

#include "kernels/half.h"
#include "kernels/thread_pool.h"

namespace longreach::kernels {
namespace {

TEST(Half, EveryFiniteValueIsExactAndMidpointsRoundToEven) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const float value =
        std::ldexp(static_cast<float>(exponent == 0 ? 2 * bits : 1024 + bits % 1024), exponent - 25);
    ASSERT_EQ(from_half(bits), value);
    ASSERT_EQ(to_half(-value), bits | 0x8000);
    const float midpoint = (value + (bits == 0x7BFF ? 65536 : from_half(bits + 1))) / 2;
    ASSERT_EQ(to_half(midpoint), bits + bits % 2);
    ASSERT_EQ(to_half(std::nextafter(midpoint, 0.0F)), bits);
  }
}

TEST(Half, KeepsInfinityAndNan) {
  EXPECT_EQ(from_half(to_half(1e9F)), INFINITY);
  EXPECT_TRUE(std::isnan(from_half(to_half(NAN))));
}

TEST(ThreadPool, RunsEachTaskOfEachLoopOnce) {
  for (const int threads : {2, 3, 4, 6}) {
    ThreadPool pool(threads);
    for (int loop = 0; loop < 1000; ++loop) {
      std::vector<int> runs(loop % 71);
      pool.for_each(std::ssize(runs), [&](std::int64_t task, int /*thread*/) { ++runs[task]; });
      pool.for_ranges(std::ssize(runs), 2, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
        for (std::int64_t i = begin; i < end; ++i) ++runs[i];
      });
      ASSERT_EQ(runs, std::vector<int>(runs.size(), 2)) << threads;
    }
  }
}

TEST(ThreadPool, EachThreadStartsWithItsOwnShare) {
  ThreadPool pool(3);
  std::vector<std::int64_t> firsts(3, -1);
  std::atomic<int> arrived = 0;
  pool.for_each(12, [&](std::int64_t task, int thread) {
    if (firsts[thread] >= 0) return;
    firsts[thread] = task;
    for (++arrived; arrived < 3;) std::this_thread::yield();
  });
  EXPECT_EQ(firsts, (std::vector<std::int64_t>{0, 4, 8}));
}

TEST(ThreadPool, RangesStartAtWholeGrainsAndGetShorter) {
  ThreadPool pool(1);
  std::vector<std::int64_t> ends;
  pool.for_ranges(199, 10,
                  [&](std::int64_t /*begin*/, std::int64_t end, int /*thread*/) { ends.push_back(end); });
  EXPECT_EQ(ends, (std::vector<std::int64_t>{80, 140, 180, 199}));
}

TEST(ThreadPool, WakesEverySleepingWorker) {
  ThreadPool pool(5);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::vector<int> seen(5);
  std::atomic<int> arrived = 0;
  pool.for_each(5, [&](std::int64_t /*task*/, int thread) {
    ++seen[thread];
    for (++arrived; arrived < 5;) std::this_thread::yield();
  });
  EXPECT_EQ(seen, std::vector<int>(5, 1));
}

}  // namespace
}  // namespace longreach::kernels
