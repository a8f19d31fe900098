#include <gmock/gmock.h>

#include <future>

#include "kernels/checks.h"
#include "kernels/collectives/network.h"
#include "kernels/collectives/threads.h"
#include "kernels/devices.h"
#include "tests/kernels/emulated_gpu.h"

namespace longreach::kernels {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

// Runs work(rank) on a thread for each, and returns what they threw.
template <class Work>
std::vector<std::string> failures_of(int ranks, const Work& work) {
  std::vector<std::future<void>> running(ranks);
  for (int rank = 0; rank < ranks; ++rank) running[rank] = std::async(std::launch::async, work, rank);
  std::vector<std::string> failures(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    try {
      running[rank].get();
    } catch (const DeviceError& error) {
      failures[rank] = error.what();
    }
  }
  return failures;
}

struct Group {
  // On the CPU, or else on emulated GPUs.
  Group(int ranks, bool on_gpus) : devices(ranks), links(link_threads(ranks)) {
    test::use_emulated_gpu({.seed = static_cast<std::uint32_t>(ranks), .device_count = ranks});
    for (int rank = 0; rank < ranks; ++rank)
      devices[rank] = on_gpus ? open_gpu(rank, {}) : open_cpu("reference", 1);
    if (!on_gpus) return;
    links = link_gpus(devices, make_rendezvous(), 0, ranks);
    const auto link = [&](int rank) { links[rank]->connect(); };
    EXPECT_THAT(failures_of(ranks, link), Each(""));
  }

  void sum(int rank, std::int64_t count) const {
    Workbench bench(*devices[rank], 1);
    const Matrix values = bench.random(1, count);
    links[rank]->all_reduce(values.extent());
    bench.download(values);
  }

  std::vector<std::unique_ptr<Device>> devices;
  std::vector<std::unique_ptr<Collective>> links;
};

class Collectives : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(OnGpus, Collectives, testing::Bool());

TEST_P(Collectives, SumOverAnyNumberOfRanks) {
  for (const int ranks : {1, 2, 3}) {
    const Group group(ranks, GetParam());
    const auto check = [&](int rank) {
      EXPECT_LE(all_reduce_error(*group.devices[rank], *group.links[rank], rank, ranks), 1);
    };
    EXPECT_THAT(failures_of(ranks, check), Each(""));
  }
}

TEST_P(Collectives, AnAbortEndsTheWaitForARankThatNeverComes) {
  const Group group(3, GetParam());
  const auto work = [&](int rank) {
    if (rank < 2) return group.sum(rank, 100);
    for (const auto& link : group.links) link->abort("the reason");
  };
  EXPECT_THAT(failures_of(3, work), ElementsAre(testing::Ne(""), testing::Ne(""), ""));
  EXPECT_THAT([&] { group.sum(0, 100); }, testing::ThrowsMessage<RankError>("the reason"));
}

TEST(EmulatedNccl, ASumThatWasQueuedBeforeAnAbortIsNotTrusted) {
  const Group group(2, true);
  EXPECT_THAT(failures_of(2, [&](int rank) { group.sum(rank, 100); }), Each(""));
  group.links[0]->abort("the reason");
  EXPECT_THROW(group.links[0]->finish(), RankError);
}

// An abort reaches the links one by one, so a rank may first notice that another is gone.
TEST(EmulatedNccl, ARankThatIsLeftWaitingDoesNotBlameItsOwnGpu) {
  const Group group(2, true);
  group.links[0]->abort("the reason");
  EXPECT_THROW(group.sum(1, 100), RankError);
}

TEST(Collective, TheCheckFailsWhereNothingIsSummed) {
  Collective alone;
  EXPECT_GT(all_reduce_error(*open_cpu("reference", 1), alone, 0, 2), 1000);
}

TEST(EmulatedNccl, FailsOnMismatchedSizes) {
  const Group group(2, true);
  EXPECT_THAT(failures_of(2, [&](int rank) { group.sum(rank, 100 + rank); }),
              Each(HasSubstr("mismatched collectives")));
}

TEST(EmulatedNccl, FailsOnACollectiveThatOneRankSkips) {
  Group group(2, true);
  const auto work = [&](int rank) { rank == 0 ? group.sum(rank, 100) : group.links[rank].reset(); };
  EXPECT_THAT(failures_of(2, work), Contains(HasSubstr("waits for one that has left")));
}

TEST(EmulatedNccl, ARankThatCannotConnectEndsTheWaitOfTheOthers) {
  test::use_emulated_gpu({.device_count = 2, .unconnected_rank = 1});
  const std::unique_ptr<Device> gpus[] = {open_gpu(0, {}), open_gpu(1, {})};
  const auto links = link_gpus(gpus, make_rendezvous(), 0, 2);
  const auto connect = [&](int rank) {
    try {
      links[rank]->connect();
    } catch (const DeviceError&) {
      links[0]->abort("the reason");
      throw;
    }
  };
  EXPECT_THAT(failures_of(2, connect), ElementsAre("the reason", HasSubstr("--shm-size")));
}

// Links of separate processes are in no lockstep.
TEST(EmulatedNccl, ASumSpinsUntilAnAbortAndMeanwhileNoKernelCanBeLoaded) {
  test::use_emulated_gpu({.device_count = 2});
  const std::unique_ptr<Device> gpus[] = {open_gpu(0, {}), open_gpu(1, {})};
  const Rendezvous rendezvous = make_rendezvous();
  const std::unique_ptr<Collective> links[] = {std::move(link_gpus({gpus, 1}, rendezvous, 0, 2)[0]),
                                               std::move(link_gpus({gpus + 1, 1}, rendezvous, 1, 2)[0])};
  Workbench bench(*gpus[0], 1);
  const Matrix values = bench.random(1, 8);
  ASSERT_THAT(failures_of(2, [&](int rank) { links[rank]->connect(); }), Each(""));
  links[0]->all_reduce(values.extent());
  EXPECT_THAT([&] { gpus[0]->scale_rows(2, values); },
              testing::ThrowsMessage<DeviceError>(HasSubstr("can deadlock")));
  const auto work = [&](int rank) { rank == 0 ? links[0]->finish() : links[0]->abort("the reason"); };
  EXPECT_THAT(failures_of(2, work), ElementsAre("the reason", ""));
}

TEST(Network, KnowsTheRankThatEachLauncherGives) {
  using Variables = std::vector<std::pair<const char*, const char*>>;
  const std::pair<Variables, std::optional<int>> cases[] = {
      {{{"OMPI_COMM_WORLD_SIZE", "2"}, {"OMPI_COMM_WORLD_RANK", "1"}}, 1},
      {{{"PMI_SIZE", "3"}, {"PMI_RANK", "2"}}, 2},
      {{{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PROCID", "3"}, {"PMIX_RANK", "3"}}, 3},
      {{{"SLURM_STEP_NUM_TASKS", "1"}, {"SLURM_PROCID", "0"}, {"PMIX_RANK", "0"}}, std::nullopt},
      {{{"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PROCID", "3"}}, std::nullopt},
      {{{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}}, std::nullopt},  // A batch script.
  };
  for (const auto& [variables, rank] : cases) {
    for (const auto& [name, value] : variables) setenv(name, value, 1);
    EXPECT_EQ(launched_rank(), rank) << variables.front().first;
    for (const auto& [name, value] : variables) unsetenv(name);
  }
}

TEST(EmulatedGpus, CannotReachEachOthersMemory) {
  const Group group(2, true);
  Workbench first(*group.devices[0], 1);
  Workbench second(*group.devices[1], 1);
  const Matrix rows = first.random(1, 8);
  group.devices[0]->add_bias(second.random(1, 8).data, rows);
  EXPECT_THAT([&] { first.download(rows); },
              testing::ThrowsMessage<DeviceError>(HasSubstr("of device 1, by work on device 0")));
}

}  // namespace
}  // namespace longreach::kernels
