#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <set>

#include "tests/storage/workload.h"

namespace longreach::test {
namespace {

using Fault = SimulatedDisk::Fault;

constexpr int kSeeds = 1000;
constexpr int kSeedsPerCase = 125;

Fault death_at(std::int64_t operation) { return {operation, EIO, true, true}; }

// How many operations the step takes in this world, of those that `error` can strike.
std::int64_t length_of(World world, const Step& step, int error = EIO) {
  return attempt(world, step, {.error = error}).operations;
}

// After a fault the same command must work, and what it reports must be durable.
void expect_recovery(World& world, const Step& step, std::mt19937_64& random) {
  EXPECT_FALSE(attempt(world, step).failed);
  world.disk.cut_power(random);
  check_promises(world);
}

TEST(Workload, DoesWhatItsStepsAreNamedFor) {
  const auto stored_before = [](std::size_t step) {
    SimulatedDisk disk = world_before(step).disk;
    return User("/cache/store", disk).stored();
  };
  using Pages = std::map<std::string, std::int64_t>;
  EXPECT_EQ(stored_before(2), (Pages{{"log.txt", 1}, {"chat", 1}}));
  EXPECT_EQ(stored_before(5), (Pages{{"log.txt", 3}, {"chat", 1}, {"copy.txt", 2}}));
  EXPECT_EQ(stored_before(7), (Pages{{"log.txt", 2}, {"chat", 0}, {"copy.txt", 2}, {"book.txt", 0}}));
  EXPECT_EQ(stored_before(9), (Pages{{"log.txt", 2}, {"chat", 0}, {"copy.txt", 2}, {"book.txt", 1}}));
}

// Else what was evicted could come back, and take the store past its cap.
TEST(Workload, LeavesNoInputOrSegmentUnsynced) {
  for (std::size_t index = 0; index < steps().size(); ++index) {
    World world = world_before(index);
    attempt(world, steps()[index]);
    for (int seed = 0; seed < 10; ++seed) {
      SimulatedDisk disk = world.disk;
      std::mt19937_64 random(seed);
      disk.cut_power(random);
      for (const char* part : {"/inputs/", "/segments/"}) {
        ASSERT_TRUE(named(disk.files(), part) == named(world.disk.files(), part))
            << steps()[index].name << part;
      }
    }
  }
}

class EveryOperation : public testing::TestWithParam<std::size_t> {
 protected:
  static void fail_each(int error, bool lasting) {
    const Step& step = steps()[GetParam()];
    const std::int64_t length = length_of(world_before(GetParam()), step, error);
    std::int64_t tried = 0;
    std::int64_t errors = 0;
    std::set<std::string> histories;
    for (std::int64_t at = 0; at < length && !HasFailure(); at += stride(), ++tried) {
      SCOPED_TRACE(fmt::format("operation {} fails with errno {}, lasting: {}", at, error, lasting));
      World world = world_before(GetParam());
      world.may_rebuild |= error == EIO;
      const auto [failed, operations, history] = attempt(world, step, {at, error, lasting});
      errors += failed ? 1 : 0;
      // Most operations only look, and their failures end in the same changes as a neighbour's.
      const bool is_new = histories.insert(history).second;
      if (is_new || !failed) check_promises(world);
      std::mt19937_64 random(at);
      if (is_new) expect_recovery(world, step, random);
    }
    // That step opens a text that is wholly stored, which needs no room.
    EXPECT_TRUE(errors > 0 || (step.name == "rebuild" && error == ENOSPC));
    fmt::print("errno {}, lasting {}: {} failures, {} errors\n", error, lasting, tried, errors);
  }
};

TEST_P(EveryOperation, FailsOnce) {
  for (const int error : {EIO, ENOSPC}) fail_each(error, false);
}

TEST_P(EveryOperation, FailsFromThenOn) {
  for (const int error : {EIO, ENOSPC}) fail_each(error, true);
}

INSTANTIATE_TEST_SUITE_P(Steps, EveryOperation, testing::Range<std::size_t>(0, steps().size()),
                         [](const auto& step) { return steps()[step.param].name; });

class PowerCuts : public testing::TestWithParam<int> {};

// A seed cuts the power at one moment of one step. Some first kill the command there and run it again, and
// some cut the power once more while it recovers.
TEST_P(PowerCuts, KeepEveryPromise) {
  std::map<std::size_t, std::int64_t> lengths;
  std::int64_t cuts = 0;
  std::int64_t rebuilds = 0;
  for (std::int64_t seed = GetParam(); seed < GetParam() + kSeedsPerCase && !HasFailure(); seed += stride()) {
    const std::size_t index = seed % steps().size();
    const Step& step = steps()[index];
    SCOPED_TRACE(fmt::format("seed {}, in {}", seed, step.name));
    World world = world_before(index);
    if (!lengths.contains(index)) lengths[index] = length_of(world, step);
    std::mt19937_64 random(seed);
    const auto moment = [&] { return death_at(static_cast<std::int64_t>(random() % (lengths[index] + 1))); };

    if (random() % 4 == 0) attempt(world, step, moment());
    for (std::uint64_t left = 1 + random() % 2; left > 0; --left, ++cuts) {
      attempt(world, step, moment());
      world.disk.cut_power(random);
      rebuilds += check_promises(world) ? 1 : 0;
    }
    expect_recovery(world, step, random);
  }
  fmt::print("{} cuts within commands, {} rebuilds\n", cuts, rebuilds);
}

INSTANTIATE_TEST_SUITE_P(Seeds, PowerCuts, testing::Range(0, kSeeds, kSeedsPerCase));

}  // namespace
}  // namespace longreach::test
