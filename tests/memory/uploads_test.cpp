#include <fstream>

#include "memory/page_format.h"
#include "tests/memory/tiers_fixture.h"

// The tiers beside a device that has memory of its own.
namespace longreach::memory {
namespace {

class Uploads : public TiersFixture {
 protected:
  Uploads() { device.shares_memory = false; }

  TierSizes everything(std::int64_t pages) const {
    return {pages * layout.block_count(), pages * std::ssize(layout.layers)};
  }
};

TEST_F(Uploads, OverlappingFetchesGiveTheirBytesInAnyOrder) {
  constexpr int kPages = 6;
  const TierSizes all = everything(kPages);
  for (const TierSizes& sizes : {TierSizes{12, 3, kPlenty, 0, {24, 6}}, TierSizes{40, 9, kPlenty, 0, {24, 6}},
                                 TierSizes{all.block_slots, all.sketch_slots, 0, 0, {24, 6}},
                                 TierSizes{0, 0, 0, 0, {all.block_slots, all.sketch_slots, true}}}) {
    open(sizes);
    std::vector<Sample> samples(kPages);
    for (Sample& sample : samples) sample = add();
    for (int round = 0; round < 60; ++round) {
      std::vector<Expected> fetches;
      for (int count = 0; count < 3; ++count) {
        std::vector<Pick> picks(1 + random() % 8);
        for (Pick& pick : picks)
          pick = {&samples[random() % 2 * (round % kPages)], static_cast<std::int64_t>(random() % 8)};
        fetches.push_back(blocks(round % 3, picks));
        fetches.push_back(sketches(round % 3, std::span(samples).subspan(random() % (kPages - 1), 2)));
      }
      std::ranges::shuffle(fetches, random);
      fetches.pop_back();  // Abandoned.
      for (Expected& fetch : fetches) ASSERT_TRUE(fetch.arrives()) << round;
    }
    EXPECT_EQ(tiers->stats().uploaded_bytes == 0, sizes.device.hold_all);
  }
}

TEST_F(Uploads, AHostSlotIsNotRefilledUnderAQueuedCopy) {
  open({1, 1, kPlenty, 0, {2, 1}});
  const Sample sample = add_written(1)[0];
  Expected first = blocks(0, {{&sample, 5}});
  first.fetch.wait();
  Expected second = blocks(0, {{&sample, 6}});
  EXPECT_TRUE(second.arrives() && first.arrives());
}

TEST_F(Uploads, AFetchOutlivesItsPage) {
  open({4, 2, kPlenty, 0, {4, 2}});
  std::vector<Sample> samples = add_written(2);
  Expected missed = blocks(0, {{&samples[0], 9}});
  samples.clear();
  EXPECT_TRUE(missed.arrives());
  missed = {};
  add_written(1);
  EXPECT_EQ(tiers->stats().device_bytes + tiers->stats().ram_bytes, 0);
}

TEST_F(Uploads, DamageReachesEveryFetchOfTheBlockAndIsNotCached) {
  open({4, 2, kPlenty, 0, {4, 2}});
  const Sample sample = add_written(1)[0];
  const std::int64_t offset = PageFormat(layout).layers[0].item_offset(kFirstBlockItem + 9);
  const auto write_byte = [&](char byte) {
    // The file is open for direct I/O, which takes no single bytes.
    std::fstream file("/proc/self/fd/" + std::to_string(faults.last_descriptor),
                      std::ios::in | std::ios::out);
    ASSERT_TRUE(file.seekp(offset).put(byte).flush());
  };
  const char original = sample.blocks[9 * layout.layers[0].block_bytes];
  write_byte(static_cast<char>(~original));
  {
    Expected first = blocks(0, {{&sample, 8}, {&sample, 9}});
    Expected second = blocks(0, {{&sample, 9}});
    EXPECT_THROW(second.fetch.wait(), storage::DamageError);
    EXPECT_THROW(first.fetch.wait(), storage::DamageError);
    EXPECT_TRUE(sample.page.damaged());
    EXPECT_TRUE(blocks(0, {{&sample, 8}}).arrives());
  }
  write_byte(original);
  EXPECT_TRUE(blocks(0, {{&sample, 9}}).arrives());
}

TEST_F(Uploads, TheTwoCachesAddUp) {
  constexpr int kPages = 10;
  // Each has room for six of the ten pages' blocks.
  const TierSizes most = everything(6);
  open({most.block_slots, everything(kPages).sketch_slots, kPlenty, 0, {most.block_slots, 8}});
  const std::vector<Sample> samples = add_written(kPages);
  for (int round = 0; round < 4; ++round) {
    for (const Sample& sample : samples) ASSERT_TRUE(intact(sample));
  }
  EXPECT_GT(tiers->stats().uploaded_bytes, 3 * kPages * layout.blocks_bytes());
  EXPECT_EQ(tiers->stats().disk_read_bytes, 0);
}

TEST_F(Uploads, AWriteWaitsForNothingUntilItsPageIsNeeded) {
  finishes_writes = false;
  open({4, 2, kPlenty, 0, {4, 2}});
  const Sample sample = add();
  EXPECT_FALSE(device.record(kernels::Stream::kCompute)->done());
  EXPECT_TRUE(intact(sample));
}

TEST_F(Uploads, APageThatIsNotFiniteStaysOffTheDisk) {
  open({4, 2, kPlenty, 0, {4, 2}});
  const std::string bytes = noise(layout.blocks_bytes());
  const auto* data = reinterpret_cast<const std::byte*>(bytes.data());
  for (const std::int32_t flag : {1, 0}) {
    const Page page = tiers->add(data, data, &flag);
    tiers->flush();
    EXPECT_EQ(page.not_finite(), flag == 1);
    const BlockRequest last{&page, 0, 7};
    if (flag == 1) {
      EXPECT_THROW(tiers->fetch_blocks(2, {&last, 1}).wait(), storage::StoreError);
    } else {
      EXPECT_NO_THROW(tiers->fetch_blocks(2, {&last, 1}).wait());
    }
  }
}

TEST_F(Uploads, TooLargeAFetchNamesTheMemoryThatIsShort) {
  open({2, 1, kPlenty, 0, {3, 1}});
  const Sample sample = add_written(1)[0];
  const Sample* page = &sample;
  EXPECT_TRUE(test::throws_with<CapacityError>(
      [&] {
        blocks(0, {{page, 4}, {page, 5}, {page, 6}, {page, 7}});
      },
      {"--gpu-memory"}));
  EXPECT_TRUE(test::throws_with<CapacityError>(
      [&] {
        blocks(0, {{page, 4}, {page, 5}, {page, 6}});
      },
      {"--ram"}));
  EXPECT_TRUE(intact(sample));
}

}  // namespace
}  // namespace longreach::memory
