#include "storage/records.h"

#include <gtest/gtest.h>

#include <array>

#include "tests/storage/simulated_disk.h"

namespace longreach::test {
namespace {

using storage::Records;

const std::string kRecordBody(1500, 'b');

Records records_on(SimulatedDisk& disk) {
  return {"/data/longreach", "uploads", Records::Lifetime::kDurable, [](std::string_view) {}, disk};
}

void put_record(Records& records, const std::string& name, const std::optional<std::string>& source = {}) {
  Records::Writer writer = records.create(name);
  writer.append(kRecordBody);
  writer.commit("label", source);
}

TEST(Records, AreWholeOrAbsentAfterAPowerCutAtAnyOperation) {
  bool committed = false;
  for (std::int64_t at = 0; !committed; ++at) {
    SimulatedDisk before;
    before.arm({at, EIO, true, true});
    try {
      Records records = records_on(before);
      put_record(records, "a");
      committed = true;
    } catch (const storage::StoreError&) {
      committed = false;
    }
    for (int seed = 0; seed < 20; ++seed) {
      SimulatedDisk disk = before;
      std::mt19937_64 random(seed);
      disk.cut_power(random);
      const Records records = records_on(disk);
      const std::optional<Records::Reader> record = records.open("a");
      ASSERT_TRUE(record || !committed) << at;
      ASSERT_EQ(disk.files().size(), record ? 1U : 0U) << at;
      ASSERT_TRUE(!record || (record->label() == "label" && record->body() == kRecordBody)) << at;
    }
  }
}

TEST(Records, FindEveryDamagedByteAndAWrongName) {
  SimulatedDisk disk;
  Records records = records_on(disk);
  put_record(records, "a");
  put_record(records, "b");
  const auto [path, sound] = *disk.files().begin();
  for (std::size_t at = 0; at < sound.size(); ++at) {
    std::string bytes = sound;
    bytes[at] ^= '\x80';
    disk.overwrite(path, bytes);
    ASSERT_THROW(records.open("a")->body(), storage::DamageError) << at;
    disk.overwrite(path, sound.substr(0, at));
    ASSERT_THROW(records.open("a"), storage::DamageError) << at;
  }
  EXPECT_EQ(records.open("b")->body(), kRecordBody);
  disk.overwrite("/data/longreach/uploads/b", sound);
  EXPECT_THROW(records.open("b"), storage::DamageError);
}

TEST(Records, OfTwoProcessesSpareEachOthersWritesAndLeaveNoOrphan) {
  SimulatedDisk disk;
  Records first = records_on(disk);
  Records::Writer unfinished = first.create("a");
  Records second = records_on(disk);
  unfinished.commit("label");
  put_record(second, "of a", "a");
  EXPECT_TRUE(first.contains("of a"));
  first.remove(std::array<std::string, 2>{"of a", "a"});
  put_record(second, "of a", "a");
  EXPECT_TRUE(disk.files().empty());
}

}  // namespace
}  // namespace longreach::test
