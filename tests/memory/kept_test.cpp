#include <numeric>

#include "memory/page_format.h"
#include "tests/memory/tiers_fixture.h"
#include "tests/support/damage.h"

namespace longreach::memory {
namespace {

using storage::Chain;
using storage::kPageHeaderBytes;
using storage::StoreError;
using test::throws_with;

constexpr std::int64_t kKeptPages = 4;
constexpr TierSizes kTiny{1, 1, kPlenty, kPlenty};

// Pages of a chain, which outlive their tiers.
class Kept : public TiersFixture {
 protected:
  Kept() {
    for (Sample& sample : samples)
      sample = {{}, noise(layout.blocks_bytes()), noise(layout.sketches_bytes())};
  }

  std::shared_ptr<Chain> open_chain() {
    std::vector<std::int32_t> tokens(kKeptPages);
    std::iota(tokens.begin(), tokens.end(), 0);
    return std::make_shared<Chain>(folder, storage::StoreLimits{kPlenty, kPlenty}, storage::Input{},
                                   storage::PageSource{{}, tokens, 1, {{page_disk_bytes(layout)}}},
                                   warnings.sink());
  }

  // As a new process would. Returns how many pages it found.
  std::int64_t restart(TierSizes sizes = kTiny) {
    for (Sample& sample : samples) sample.page = {};
    chain.reset();
    open(sizes);
    chain = open_chain();
    std::int64_t found = 0;
    for (std::int64_t i = 0; i < kKeptPages; ++i) {
      samples[i].page = tiers->open(chain, i);
      found += chain->found(i) ? 1 : 0;
    }
    return found;
  }

  void write(const Sample& sample) {
    tiers->write(sample.page, reinterpret_cast<const std::byte*>(sample.blocks.data()),
                 reinterpret_cast<const std::byte*>(sample.sketches.data()));
  }
  void save() {
    tiers->flush();
    chain->flush(warnings.sink());
  }
  void store_all() {
    ASSERT_EQ(restart(), 0);
    for (const Sample& sample : samples) write(sample);
    save();
  }

  std::int64_t offset_of(std::int64_t page, std::int64_t item) const {
    const PageFormat format(layout);
    return page * (kPageHeaderBytes + format.bytes) + kPageHeaderBytes + format.layers[0].item_offset(item);
  }

  std::shared_ptr<Chain> chain;
  std::vector<Sample> samples{kKeptPages};
};

TEST_F(Kept, PagesComeBackAfterARestartWhateverThePools) {
  store_all();
  for (const TierSizes& sizes :
       {kTiny, TierSizes{kKeptPages * layout.block_count(), kKeptPages * 3, 0, kPlenty}}) {
    EXPECT_EQ(restart(sizes), kKeptPages);
    for (const Sample& sample : samples) EXPECT_TRUE(intact(sample));
    EXPECT_EQ(tiers->stats().disk_bytes, kKeptPages * (kPageHeaderBytes + page_disk_bytes(layout)));
  }
}

TEST_F(Kept, ClosingSavesTheWritesThatAreStillQueued) {
  restart();
  faults.hold_writes();
  write(samples[0]);
  write(samples[1]);
  faults.release_writes();
  EXPECT_EQ(restart(), 2);
  EXPECT_TRUE(intact(samples[0]) && intact(samples[1]));
}

TEST_F(Kept, OtherPagesStayOffTheDiskWhenEverythingFitsInRam) {
  restart({layout.block_count(), 3, 0, kPlenty});
  const int writes = faults.writes;
  EXPECT_TRUE(intact(add_written(1)[0]));
  EXPECT_EQ(faults.writes, writes);
}

TEST_F(Kept, APageThatIsBeingWrittenIsAMissForOthers) {
  restart();
  faults.hold_writes();
  write(samples[0]);
  storage::Folder same(store);
  const std::vector<std::int32_t> tokens{0};
  const auto found = [&] {
    return Chain(same, {kPlenty, kPlenty}, {}, {{}, tokens, 1, {{page_disk_bytes(layout)}}}, warnings.sink())
        .found(0);
  };
  EXPECT_FALSE(found());
  EXPECT_TRUE(intact(samples[0]));
  faults.release_writes();
  save();
  EXPECT_TRUE(found());
}

TEST_F(Kept, AFailedWriteIsReportedAndNeverFound) {
  restart();
  write(samples[0]);
  save();
  faults.writes_until_error = 0;
  write(samples[1]);
  EXPECT_TRUE(throws_with<StoreError>([&] { save(); }, {"No space left", "--store"}));
  EXPECT_EQ(restart(), 1);
  EXPECT_TRUE(intact(samples[0]));
}

TEST_F(Kept, ChainsShareACachedPageAndTheLatestOutlastTheirHandles) {
  store_all();
  restart({.block_slots = 999, .sketch_slots = 99, .kept_bytes = kPlenty, .idle_pages = 2});
  const auto reads = [&](std::int64_t index) {
    const std::int64_t before = tiers->stats().disk_read_bytes;
    Sample other = samples[index];
    other.page = tiers->open(open_chain(), index);
    EXPECT_TRUE(intact(other));
    return tiers->stats().disk_read_bytes > before;
  };
  for (const Sample& sample : samples) EXPECT_TRUE(intact(sample));
  EXPECT_FALSE(reads(0));
  for (Sample& sample : samples) sample.page = {};
  EXPECT_FALSE(reads(2));
  EXPECT_FALSE(reads(3));
  EXPECT_TRUE(reads(1));
}

TEST_F(Kept, IdlePagesMakeWayInPoolsThatEvictNothing) {
  store_all();
  restart({.block_slots = layout.block_count(), .sketch_slots = 3, .kept_bytes = kPlenty, .idle_pages = 4});
  for (Sample& sample : samples) {
    EXPECT_TRUE(intact(sample));
    sample.page = {};
  }
  EXPECT_TRUE(intact(add()));
}

TEST_F(Kept, DamageMarksItsPageAloneUntilItIsWrittenAgain) {
  store_all();
  test::flip_bit(test::only_segment(store), offset_of(1, kFirstBlockItem + 3) + 77);
  restart();
  EXPECT_THROW(intact(samples[1]), storage::DamageError);
  EXPECT_TRUE(intact(samples[0]));
  EXPECT_TRUE(samples[1].page.damaged());
  EXPECT_FALSE(samples[0].page.damaged());

  write(samples[1]);
  EXPECT_FALSE(samples[1].page.damaged());
  save();
  EXPECT_EQ(restart(), kKeptPages);
  EXPECT_TRUE(intact(samples[1]));
}

TEST_F(Kept, BodiesSwappedWithTheirChecksumsAreFound) {
  store_all();
  test::swap_bytes(test::only_segment(store), offset_of(0, 0), offset_of(2, 0), page_disk_bytes(layout));
  EXPECT_EQ(restart(), kKeptPages);
  EXPECT_THROW(blocks(1, {{&samples[0], 2}}).arrives(), storage::DamageError);
  EXPECT_THROW(sketches(1, {&samples[2], 1}).arrives(), storage::DamageError);
  EXPECT_TRUE(intact(samples[1]));
}

}  // namespace
}  // namespace longreach::memory
