#include <unistd.h>

#include "memory/page_format.h"
#include "tests/memory/tiers_fixture.h"

namespace longreach::memory {
namespace {

using storage::DamageError;
using storage::kSectorBytes;
using storage::Sector;
using storage::StoreError;
using test::throws_with;

// The parameter is the error with which io_uring is refused, if any.
class Faults : public TiersFixture, public testing::WithParamInterface<int> {
 protected:
  Faults() { faults.ring_error = GetParam(); }

  // Where an item of layer 0 lies, in the page that was added at `position`.
  std::int64_t offset_of(std::int64_t position, std::int64_t item) const {
    const PageFormat format(layout);
    return position * format.bytes + format.layers[0].item_offset(item);
  }

  Sector peek(std::int64_t offset) const {
    Sector sector{};
    EXPECT_EQ(pread(faults.last_descriptor, &sector, kSectorBytes, offset), kSectorBytes);
    return sector;
  }
  void poke(std::int64_t offset, const Sector& sector) const {
    EXPECT_EQ(pwrite(faults.last_descriptor, &sector, kSectorBytes, offset), kSectorBytes);
  }
  void flip_bit(std::int64_t offset) const {
    Sector sector = peek(offset - offset % kSectorBytes);
    sector.bytes[offset % kSectorBytes] ^= std::byte{4};
    poke(offset - offset % kSectorBytes, sector);
  }
  void swap_sectors(std::int64_t first, std::int64_t second) const {
    const Sector kept = peek(first);
    poke(first, peek(second));
    poke(second, kept);
  }
};

INSTANTIATE_TEST_SUITE_P(, Faults, testing::Values(0, EPERM),
                         [](const auto& reader) { return reader.param == 0 ? "Ring" : "Threads"; });

TEST_P(Faults, AFlippedBitFailsItsBlockAloneAndIsNeverAHit) {
  open({4, 8, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  const Sample* page = samples.data();
  flip_bit(offset_of(0, kFirstBlockItem + 5) + 4095);
  Expected run = blocks(0, {{page, 4}, {page, 5}, {page, 6}});
  Expected sharer = blocks(0, {{page, 5}});
  EXPECT_TRUE(throws_with<DamageError>([&] { run.fetch.wait(); }, {store.string(), "checksum", "--store"}));
  EXPECT_THROW(run.fetch.wait(), DamageError);
  EXPECT_THROW(sharer.fetch.wait(), DamageError);
  EXPECT_THROW(blocks(0, {{page, 5}}).arrives(), DamageError);
  EXPECT_TRUE(blocks(0, {{page, 4}, {page, 6}}).arrives());

  flip_bit(offset_of(0, kFirstBlockItem + 5) + 4095);
  EXPECT_TRUE(blocks(0, {{page, 5}}).arrives());
}

TEST_P(Faults, AFlippedBitInAnyPartOfARecordIsFound) {
  open({1, 1, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  const LayerFormat layer = PageFormat(layout).layers[0];
  for (const std::int64_t offset :
       {std::int64_t{0}, layer.sketches_offset(), layer.checksum_offset(kRecordItem)}) {
    flip_bit(offset);
    EXPECT_THROW(sketches(0, {samples.data(), 1}).arrives(), DamageError);
    flip_bit(offset);
  }
  flip_bit(layer.checksum_offset(kFirstBlockItem));
  EXPECT_THROW(blocks(0, {{samples.data(), 0}}).arrives(), DamageError);
}

TEST_P(Faults, SwappedBlocksAreFound) {
  open({1, 8, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  swap_sectors(offset_of(0, kFirstBlockItem + 2), offset_of(0, kFirstBlockItem + 3));
  EXPECT_THROW(blocks(0, {{samples.data(), 2}}).arrives(), DamageError);
  EXPECT_THROW(blocks(0, {{samples.data(), 3}}).arrives(), DamageError);
}

TEST_P(Faults, PagesSwappedWithTheirChecksumsAreFound) {
  open({1, 1, kPlenty});
  const std::vector<Sample> samples = add_written(3);
  const std::int64_t size = page_disk_bytes(layout);
  for (std::int64_t offset = 0; offset < size; offset += kSectorBytes) swap_sectors(offset, size + offset);
  EXPECT_THROW(blocks(0, {{samples.data(), 2}}).arrives(), DamageError);
  EXPECT_THROW(sketches(1, {samples.data(), 1}).arrives(), DamageError);
  EXPECT_TRUE(intact(samples[2]));
}

TEST_P(Faults, ATruncatedFileIsDamage) {
  open({2, 8, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  ASSERT_EQ(ftruncate(faults.last_descriptor, offset_of(1, kFirstBlockItem + 6)), 0);
  EXPECT_TRUE(throws_with<DamageError>(
      [&] {
        blocks(0, {{&samples[1], 5}, {&samples[1], 6}}).arrives();
      },
      {"cut short"}));
  EXPECT_TRUE(intact(samples[0]));
  // A later write makes the file long again, with a hole.
  const std::vector<Sample> later = add_written(1);
  EXPECT_THROW(blocks(0, {{&samples[1], 6}}).arrives(), DamageError);
}

TEST_P(Faults, ADeletedFolderHarmsNoOpenFile) {
  open({1, 1, kPlenty});
  const std::vector<Sample> samples = add_written(1);
  std::filesystem::remove_all(store);
  EXPECT_TRUE(intact(samples[0]));
}

TEST_P(Faults, AFailedReadIsAnErrorAndIsTriedAgain) {
  open({1, 1, kPlenty});
  const std::vector<Sample> samples = add_written(2);
  faults.read_error = EIO;
  EXPECT_TRUE(throws_with<StoreError>([&] { intact(samples[0]); }, {"Input/output error", "--store"}));
  faults.read_error = 0;
  EXPECT_TRUE(intact(samples[0]));
}

TEST_P(Faults, ShortTransfersAndInterruptionsChangeNothing) {
  open({2, 1, kPlenty});
  faults.stutter = true;
  for (const Sample& sample : add_written(2)) {
    EXPECT_TRUE(blocks(2, {{&sample, 3}, {&sample, 4}}).arrives());
    EXPECT_TRUE(intact(sample));
  }
}

TEST_P(Faults, EachFallBackWarnsOnce) {
  faults.refuse_direct_writes = true;
  open({1, 1, kPlenty});
  for (const Sample& sample : add_written(2)) EXPECT_TRUE(intact(sample));
  EXPECT_EQ(warnings.about("direct I/O"), 1);
  EXPECT_GE(warnings.about("io_uring"), GetParam() == 0 ? 0 : 1);
  EXPECT_LE(warnings.about("io_uring"), 1);
}

TEST_P(Faults, APageIsReadWhileItsWriteIsStillQueued) {
  open({1, 1, kPlenty});
  faults.hold_writes();
  const Sample first = add();
  const Sample second = add();
  EXPECT_TRUE(intact(first) && intact(second));
  EXPECT_EQ(tiers->stats().disk_read_bytes, 0);
  faults.release_writes();
  const Sample third = add();
  EXPECT_TRUE(intact(first) && intact(second) && intact(third));
}

TEST_P(Faults, ALateWriteNeverLandsOnTheNextOwnerOfItsExtent) {
  open({1, 1, page_disk_bytes(layout)});
  faults.hold_writes();
  add();
  const Sample next = add();
  faults.release_writes();
  tiers->flush();
  EXPECT_TRUE(intact(next));
}

TEST_P(Faults, FailingAnyOneWriteIsReportedOnceAndLosesOnlyItsPage) {
  constexpr int kPages = 5;
  for (int failing = 0; failing < kPages; ++failing) {
    SCOPED_TRACE(failing);
    open({1, 1, kPlenty});
    add_written(kPages);  // Leaves valid pages where the next ones go.
    faults.write_error = failing % 2 == 0 ? ENOSPC : EIO;
    faults.writes_until_error = failing;
    const std::string cause = std::generic_category().message(faults.write_error);

    std::vector<Sample> samples;
    int reports = 0;
    for (int i = 0; i <= kPages && samples.size() < kPages; ++i) {
      reports += throws_with<StoreError>([&] { samples.push_back(add()); }, {cause, "--store"});
    }
    reports += throws_with<StoreError>([&] { tiers->flush(); }, {cause, "--store"});
    EXPECT_EQ(reports, 1);
    ASSERT_EQ(std::ssize(samples), kPages);
    for (int i = 0; i < kPages; ++i) {
      EXPECT_TRUE(i == failing ? throws_with<StoreError>([&] { intact(samples[i]); }, {cause, "--store"})
                               : intact(samples[i]));
    }
  }
}

TEST_P(Faults, ClosingWaitsForAbandonedReads) {
  open({16, 1, kPlenty});
  std::vector<Sample> samples = add_written(3);
  blocks(0, {{&samples[0], 1}, {&samples[0], 3}, {&samples[1], 5}});
  samples.clear();
  const int descriptor = faults.last_descriptor;
  tiers.reset();
  EXPECT_EQ(fcntl(descriptor, F_GETFD), -1);
}

}  // namespace
}  // namespace longreach::memory
