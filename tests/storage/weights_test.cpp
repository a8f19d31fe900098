#include <fcntl.h>

#include "storage/ledger.h"
#include "storage/weights_file.h"
#include "tests/storage/store_fixture.h"
#include "tests/support/temp_dir.h"

namespace longreach::test {
namespace {

using namespace storage;

constexpr std::int64_t kWeightsFileBytes = 2 * kWeightsChunkBytes + kSectorBytes;

const std::vector<std::byte>& some_weights() {
  static const std::vector<std::byte> kWeights(2 * kWeightsChunkBytes, std::byte{7});
  return kWeights;
}

std::unique_ptr<WeightsWriter> begin_weights(User& user, const std::string& model) {
  return std::make_unique<WeightsWriter>(user.folder, WeightsLabel{model, "int8", {1, 2}, {3, 4}},
                                         some_weights(), user.limits.target, user.warnings.sink());
}

void keep_weights(User& user, const std::string& model) {
  for (const auto writer = begin_weights(user, model); !writer->done();) writer->advance();
}

using Models = std::multiset<std::string>;

Models models_of(const User& user) {
  Models models;
  for (const StoredWeights& weights : user.store.list_weights()) models.insert(weights.model);
  return models;
}

StoreLimits room_beside_weights(std::int64_t files, std::int64_t slots) {
  const std::int64_t bytes =
      overhead_bytes(slots) + 4 * kSectorBytes + slots * kSlotBytes + files * kWeightsFileBytes;
  return {bytes, bytes};
}

using KeptWeightsFiles = SimulatedStore;

TEST_F(KeptWeightsFiles, CountFromTheStartAndAreValidOnlyAtTheEnd) {
  user.ingest(document("a.txt", 1));
  const std::int64_t before = user.store.counted_bytes();
  const auto writer = begin_weights(user, "a");
  writer->advance();
  EXPECT_EQ(user.store.counted_bytes(), before + kWeightsFileBytes);
  EXPECT_EQ(models_of(user), Models{""});
  EXPECT_TRUE(begin_weights(user, "a")->done()) << "a second command leaves it to the first";
  writer->advance();
  EXPECT_EQ(models_of(user), Models{"a"});
  EXPECT_FALSE(user.store.verify_weights([](std::int64_t, std::int64_t) {}).at(0).damaged);
}

TEST_F(KeptWeightsFiles, ThatWereNotFinishedAreDeletedOrReplaced) {
  begin_weights(user, "a")->advance();
  EXPECT_EQ(models_of(user), Models{});

  const auto writer = begin_weights(user, "a");
  writer->advance();
  SimulatedDisk killed = disk;
  User next(path, killed);
  EXPECT_EQ(models_of(next), Models{""});
  keep_weights(next, "a");
  EXPECT_EQ(models_of(next), Models{"a"});
}

TEST_F(KeptWeightsFiles, LeaveNothingOnADiskThatFillsUp) {
  auto writer = begin_weights(user, "a");
  writer->advance();
  disk.leave_room(kSectorBytes);
  EXPECT_THROW(writer->advance(), StoreError);
  writer.reset();
  EXPECT_EQ(models_of(user), Models{});
}

TEST_F(KeptWeightsFiles, NeverEvictAText) {
  user.limits = room_beside_weights(1, 5);
  user.ingest(document("book.txt", 20));
  keep_weights(user, "a");
  EXPECT_EQ(models_of(user), Models{});
  EXPECT_EQ(user.stored(), (Pages{{"book.txt", 20}}));
}

TEST_F(KeptWeightsFiles, MakeWayAfterPromptsAndBeforeDocuments) {
  user.limits = room_beside_weights(1, 20);
  user.ingest(document("book.txt", 10));
  keep_weights(user, "a");
  user.ingest(document("prompt", 8).as_prompt("one"));
  user.ingest(document("note.txt", 8));
  EXPECT_EQ(models_of(user), Models{"a"});
  user.ingest(document("long.txt", 30));
  EXPECT_EQ(models_of(user), Models{});
  EXPECT_EQ(user.stored(), (Pages{{"book.txt", 10}, {"long.txt", 30}, {"note.txt", 8}}));
}

TEST_F(KeptWeightsFiles, ThatAreInUseKeepNoTextOut) {
  user.limits = room_beside_weights(1, 2);
  keep_weights(user, "a");
  const File held(user.folder, weights_name(user.store.list_weights().at(0).id), O_RDONLY);
  held.hold(1);
  keep_weights(user, "b");
  EXPECT_EQ(models_of(user), Models{"a"});
  user.ingest(document("book.txt", 30));
  EXPECT_EQ(models_of(user), Models{});
}

TEST(KeptWeightsOnDisk, TheLeastRecentlyUsedMakeWayForOthers) {
  const TempDir dir;
  User user(dir.path());
  user.limits = room_beside_weights(2, 0);
  const auto file_of = [](const std::string& model) {
    return weights_name(WeightsLabel{model, "int8"}.id());
  };
  auto time = std::filesystem::file_time_type::clock::now() - std::chrono::hours(9);
  for (const char* model : {"a", "b"}) {
    keep_weights(user, model);
    std::filesystem::last_write_time(dir.path() / file_of(model), time += std::chrono::hours(1));
  }
  touch_weights(File(user.folder, file_of("a"), O_RDONLY));
  keep_weights(user, "c");
  EXPECT_EQ(models_of(user), (Models{"a", "c"}));
}

}  // namespace
}  // namespace longreach::test
