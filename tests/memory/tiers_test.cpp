#include <sys/stat.h>

#include <fstream>

#include "memory/machine.h"
#include "memory/slot_pool.h"
#include "tests/memory/tiers_fixture.h"

namespace longreach::memory {
namespace {

using test::throws_with;
using Cache = TiersFixture;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

std::int64_t mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST_F(Cache, LayoutsGiveOffsetsAndPaddedSizes) {
  EXPECT_EQ(layout.block_count(), 32);
  EXPECT_EQ(layout.blocks_offset(2), 16 * 4096 + 8 * 2048);
  EXPECT_EQ(layout.sketches_offset(1), 2 * kernels::sketch_bytes(32));
  EXPECT_EQ(host_slot_bytes(layout).block, 6144);
  EXPECT_EQ(host_slot_bytes(layout).sketch, 8192);
  EXPECT_EQ(page_disk_bytes(layout), ((2 + 16) + (1 + 4) + (1 + 12)) * 4096);
}

TEST_F(Cache, WithoutADiskNothingIsWrittenOrEvicted) {
  open({2 * layout.block_count() + 1, 100, 0});
  std::vector<Sample> samples = add_written(2);
  EXPECT_TRUE(throws_with<CapacityError>([&] { add(); }, {"block", "--ram", "--disk"}));
  samples[0] = {};
  samples[0] = add();
  EXPECT_TRUE(intact(samples[0]) && intact(samples[1]));
  EXPECT_EQ(tiers->stats().misses, 0);
  EXPECT_FALSE(std::filesystem::exists(store));
}

TEST_F(Cache, APageIsOneWriteAndComesBackThroughSingleSlots) {
  open({1, 1, kPlenty});
  faults.writes = 0;
  for (const Sample& sample : add_written(3)) EXPECT_TRUE(intact(sample));
  EXPECT_EQ(faults.writes, 3);
  EXPECT_EQ(tiers->stats().misses, 3 * layout.block_count());
}

TEST_F(Cache, TheLeastRecentlyUsedBlockGoesFirst) {
  open({3, 8, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  const auto misses = [&](std::int64_t block) {
    const std::int64_t before = tiers->stats().misses;
    EXPECT_TRUE(blocks(0, {{&samples[0], block}}).arrives());
    return tiers->stats().misses > before;
  };
  EXPECT_TRUE(misses(0) && misses(1) && misses(2) && !misses(0) && misses(3));
  EXPECT_TRUE(!misses(0) && !misses(2) && misses(1));
}

TEST_F(Cache, ACycleOfSketchesKeepsMostOfItsPoolAndTakesOverFromAnIdleOne) {
  layout.layers.assign(10, layer_of(1, 16));
  open({1, 30, kPlenty});
  const std::vector<Sample> idle = add_written(4);
  const std::vector<Sample> active = add_written(4);
  const auto hits_in_cycles = [&](int cycles) {
    const std::int64_t before = tiers->stats().sketch_hits;
    for (int i = 0; i < 10 * cycles; ++i) EXPECT_TRUE(sketches(i % 10, active).arrives());
    return tiers->stats().sketch_hits - before;
  };
  hits_in_cycles(30);
  EXPECT_GE(hits_in_cycles(10), 10 * 24);  // Of 40 a cycle, where LRU has none.
}

TEST_F(Cache, FetchesShareABlockThatIsStillOnItsWay) {
  open({2, 8, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  Expected first = blocks(0, {{&samples[0], 5}, {&samples[0], 4}, {&samples[0], 5}});
  Expected second = blocks(0, {{&samples[0], 5}});
  first = {};
  EXPECT_TRUE(second.arrives());
  EXPECT_EQ(tiers->stats().misses, 2);
  EXPECT_EQ(tiers->stats().disk_read_bytes, 2 * 4096);
}

TEST_F(Cache, AFetchThatCannotBePinnedLeavesAllUsable) {
  open({3, 1, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  const Sample* page = samples.data();
  Expected held = blocks(0, {{page, 0}, {page, 1}});
  EXPECT_TRUE(throws_with<CapacityError>([&] { blocks(0, {{page, 0}, {page, 2}, {page, 3}}); }, {"--ram"}));
  EXPECT_THROW(sketches(1, samples), CapacityError);
  EXPECT_TRUE(held.arrives());
  held = {};
  blocks(0, {{page, 7}, {page, 8}, {page, 9}});  // Abandoned while it reads.
  EXPECT_TRUE(blocks(0, {{page, 2}, {page, 3}, {page, 4}}).arrives());
}

TEST_F(Cache, BlocksNeedNoSketchSlotsHoweverManyPagesTheyComeFrom) {
  layout = {{layer_of(1, 16)}};
  open({600, 8, kPlenty});
  const std::vector<Sample> samples = add_written(300);
  Expected pinned = sketches(0, std::span(samples).last(8));
  std::vector<Pick> picks;
  for (const Sample& sample : samples) picks.insert(picks.end(), {{&sample, 1}, {&sample, 6}});
  EXPECT_TRUE(blocks(0, picks).arrives());
  EXPECT_TRUE(pinned.arrives());
}

TEST_F(Cache, NeighboursAreMergedWhereTheirChecksumsSpanTwoSectors) {
  layout = {{layer_of(66, 32)}};
  open({layout.block_count(), 0, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  std::vector<Pick> picks;
  for (std::int64_t block = layout.block_count() - 1; block > 2; --block)
    picks.push_back({&samples[0], block});
  EXPECT_TRUE(blocks(0, picks).arrives());
  // 17 runs of up to 32 blocks, each with one sector of checksums.
  EXPECT_EQ(tiers->stats().disk_read_bytes, (std::ssize(picks) + 17) * 4096);
}

TEST_F(Cache, BlocksThatAreNotWholeSectorsComeBackFromAnyOffset) {
  layout = {{{3, kernels::block_bytes(64, kernels::DType::kInt8), kernels::sketch_bytes(64)}}};
  open({layout.block_count(), 0, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  std::vector<Pick> picks;
  for (std::int64_t block = 1; block < layout.block_count(); ++block) picks.push_back({&samples[0], block});
  EXPECT_TRUE(blocks(0, picks).arrives());
  // Six runs, each with a sector of checksums and up to one more at each end.
  EXPECT_LE(tiers->stats().disk_read_bytes, std::ssize(picks) * layout.layers[0].block_bytes + 6 * 3 * 4096);
}

TEST_F(Cache, AFetchOutlivesItsPage) {
  open({4, 2, kPlenty});
  std::vector<Sample> samples = add_written(2);
  Expected missed = blocks(0, {{&samples[0], 9}});
  Expected hit = blocks(0, {{&samples[1], 3}});
  samples.clear();
  add_written(2);
  EXPECT_TRUE(missed.arrives() && hit.arrives());
  missed = {};
  hit = {};
  EXPECT_EQ(tiers->stats().ram_bytes + tiers->stats().disk_bytes, 0);
}

TEST_F(Cache, ASlotIsNotRefilledUnderAQueuedOperation) {
  open({1, 1, kPlenty});
  const Sample sample = add_written(1)[0];
  Expected read = blocks(0, {{&sample, 1}});
  std::string seen;
  device.enqueue(
      [&, address = read.fetch.wait()[0]] { seen.assign(reinterpret_cast<const char*>(address), 4096); });
  read.fetch = {};
  EXPECT_TRUE(blocks(0, {{&sample, 2}}).arrives());
  device.record(kernels::Stream::kCompute)->synchronize();
  EXPECT_TRUE(seen == read.bytes[0]);
}

TEST_F(Cache, TenTimesTheCapPassesThroughAFileThatKeepsToIt) {
  const std::int64_t cap = 3 * page_disk_bytes(layout) + 100;
  open({4, 2, cap});
  for (int round = 0; round < 10; ++round) {
    const std::vector<Sample> samples = add_written(3);
    EXPECT_TRUE(throws_with<storage::StoreError>([&] { add(); }, {"cap", "--disk"}));
    EXPECT_EQ(tiers->stats().disk_bytes, cap - 100);
    EXPECT_TRUE(intact(samples[round % 3]));
  }
  struct stat status {};
  ASSERT_EQ(fstat(faults.last_descriptor, &status), 0);
  EXPECT_LE(status.st_size, cap);
}

TEST_F(Cache, BadArgumentsAreRefused) {
  EXPECT_THROW(open({-1, 1, 0}), std::invalid_argument);
  EXPECT_THROW(open({1, 1, -1}), std::invalid_argument);
  EXPECT_THROW(page_disk_bytes({}), std::invalid_argument);
  EXPECT_THROW(page_disk_bytes({{layer_of(0, 16)}}), std::invalid_argument);
  open({1, 1, kPlenty});
  const Sample sample = add();
  const Sample none = {{}, sample.blocks, sample.sketches};
  EXPECT_THROW(blocks(0, {{&none, 0}}), std::invalid_argument);
  EXPECT_THROW(blocks(1, {{&sample, 8}}), std::out_of_range);
  EXPECT_THROW(tiers->fetch_sketches(3, {}), std::out_of_range);
  Tiers other(device, layout, {1, 1, 0}, folder, {});
  EXPECT_THROW(other.fetch_sketches(0, {&sample.page, 1}), std::invalid_argument);
  EXPECT_TRUE(intact(sample));
}

TEST_F(Cache, MemoryStaysWithinItsBoundAndMappingsDoNotGrow) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer maps memory of its own";
  layout = {{layer_of(1, 16)}};
  const TierSizes sizes{9000, 500, kPlenty};
  const std::vector<std::byte> bytes(layout.blocks_bytes());
  std::vector<Page> pages;
  const auto grow_to = [&](std::size_t count) {
    while (pages.size() < count) pages.push_back(tiers->add(bytes.data(), bytes.data()));
    tiers->flush();
    std::vector<BlockRequest> requests;
    for (const Page& page : pages) requests.insert(requests.end(), {{&page, 0, 1}, {&page, 0, 5}});
    tiers->fetch_blocks(0, requests).wait();
  };
  open({1, 1, kPlenty});  // Brings in the code.
  ASSERT_TRUE(intact(add_written(1)[0]));
  tiers.reset();

  const std::int64_t before = resident_bytes();
  open(sizes);
  EXPECT_LT(resident_bytes() - before, tiers->stats().ram_capacity / 4);
  grow_to(40);  // 10K tokens, and then 1M.
  const std::int64_t few = mappings();
  grow_to(4096);
  EXPECT_EQ(mappings(), few);
  EXPECT_LE(resident_bytes() - before, tier_ram_bytes(layout, sizes, 4096));
  EXPECT_LE(tier_ram_bytes(layout, sizes, 1001) - tier_ram_bytes(layout, sizes, 1000), kernels::kPageTokens);
}

TEST_F(Cache, SlotsPastFourGibibytesAreDistinct) {
  constexpr std::int64_t kSlots = 20;
  constexpr std::int64_t kBytes = 255 << 20;
  SlotPool pool(device, Side::kHost, kSlots, kBytes, Eviction::kLeastRecent);
  for (Key key = 0; key < kSlots; ++key) pool.data(pool.claim(key))[kBytes - 1] = static_cast<std::byte>(key);
  for (Key key = 0; key < kSlots; ++key)
    EXPECT_EQ(pool.data(pool.find(key))[kBytes - 1], static_cast<std::byte>(key));
  EXPECT_EQ(pool.claimable(), 0);
}

TEST_F(Cache, RandomUseAgreesWithPlainCopies) {
  const auto below = [&](std::size_t bound) { return static_cast<std::int64_t>(random() % bound); };
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    random.seed(seed);
    faults.ring_error = seed % 3 == 0 ? EPERM : 0;
    const TierSizes sizes{1 + below(seed % 2 == 0 ? 20 : 200), 1 + below(12), 7 * page_disk_bytes(layout)};
    open(sizes);
    std::vector<Sample> samples(6);
    for (Sample& sample : samples) sample = add();
    std::vector<Expected> live(4);
    for (int step = 0; step < 400; ++step) {
      Expected& chosen = live[below(live.size())];
      const std::int64_t layer = below(layout.layers.size());
      const std::int64_t action = below(10);
      std::int64_t pinned = 0;
      for (const Expected& expected : live) pinned += std::ssize(expected.bytes);
      if (action == 0) {
        samples[below(samples.size())] = add();
      } else if (action == 1) {
        chosen = {};
      } else if (action < 5) {
        ASSERT_TRUE(chosen.arrives()) << step;
      } else if (action < 7) {
        const std::span some = std::span(samples).subspan(below(4), below(4));
        try {
          chosen = sketches(layer, some);
        } catch (const CapacityError&) {
          ASSERT_GT(pinned + std::ssize(some), sizes.sketch_slots) << step;
        }
      } else {
        std::vector<Pick> picks(below(16));
        for (Pick& pick : picks)
          pick = {&samples[below(samples.size())], below(layout.layers[layer].kv_heads * 8)};
        try {
          chosen = blocks(layer, picks);
        } catch (const CapacityError&) {
          ASSERT_GT(pinned + std::ssize(picks), sizes.block_slots) << step;
        }
      }
    }
    for (Expected& expected : live) ASSERT_TRUE(expected.arrives());
  }
}

}  // namespace
}  // namespace longreach::memory
