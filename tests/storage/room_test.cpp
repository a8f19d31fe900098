#include <fmt/core.h>
#include <sys/stat.h>

#include "storage/ledger.h"
#include "tests/storage/store_fixture.h"
#include "tests/support/temp_dir.h"

namespace longreach::test {
namespace {

using namespace storage;

// Room for so many slots, beside a few small inputs with a few dozen pages in all.
StoreLimits room_for(std::int64_t slots, std::int64_t inputs) {
  const std::int64_t bytes = overhead_bytes(0) + inputs * kSectorBytes + slots * kSlotBytes;
  return {bytes, bytes};
}

using Eviction = SimulatedStore;

TEST_F(Eviction, TakesTheLeastRecentlyUsedFromItsLastPageBack) {
  const Text first = document("a.txt", 3);
  const Text second = document("b.txt", 3);
  user.ingest(first);
  user.ingest(second);
  user.look(first);
  user.limits = room_for(6, 3);
  user.ingest(document("c.txt", 2));
  EXPECT_EQ(user.stored(), (Pages{{"a.txt", 3}, {"b.txt", 1}, {"c.txt", 2}}));
  EXPECT_NE(segment_of(second, 0), "");
  user.ingest(document("d.txt", 2));
  EXPECT_EQ(user.stored(), (Pages{{"a.txt", 2}, {"c.txt", 2}, {"d.txt", 2}}));
  EXPECT_EQ(slots(), 6);
  EXPECT_EQ(user.open(first)->lost(), 0);
}

TEST_F(Eviction, FollowsThePagesThatAreWritten) {
  user.ingest(document("book.txt", 100));
  user.limits = room_for(110, 2);
  const Text wrong = document("wrong.txt", 100);
  user.look(wrong);
  EXPECT_EQ(user.stored().at("book.txt"), 100);
  user.ingest(wrong, 20);
  EXPECT_GE(user.stored().at("book.txt"), 100 - 20);
  EXPECT_LT(user.stored().at("book.txt"), 100);
  user.ingest(wrong);
  EXPECT_EQ(user.stored().at("wrong.txt"), 100);
  EXPECT_LE(slots(), 110);
}

TEST_F(Eviction, LeavesMostOfATextThatNeededMoreThanTheTarget) {
  user.limits.target = room_for(10, 1).target;
  user.ingest(document("book.txt", 100));
  user.ingest(document("note.txt", 2));
  EXPECT_GE(user.stored().at("book.txt"), 100 - 2 * 3);
  EXPECT_LT(slots(), 100);
}

TEST_F(Eviction, TakesPromptsFirstAndDocumentsForThemOnlyAtTheCap) {
  user.ingest(document("book.txt", 4));
  user.ingest(document("first", 4).as_prompt(""));
  user.limits = room_for(8, 3);
  user.ingest(document("note.txt", 2));
  EXPECT_EQ(user.stored(), (Pages{{"book.txt", 4}, {"first", 2}, {"note.txt", 2}}));
  user.limits = {kRoomy.cap, 0};
  user.ingest(document("second", 20).as_prompt(""));
  EXPECT_EQ(user.stored(), (Pages{{"book.txt", 4}, {"second", 20}, {"note.txt", 2}}));
  user.limits = room_for(8, 3);
  user.ingest(document("third", 3).as_prompt(""));
  EXPECT_EQ(user.stored(), (Pages{{"book.txt", 3}, {"third", 3}, {"note.txt", 2}}));
}

TEST_F(Eviction, KeepsAPrefixWhileANewerContextHasIt) {
  const Text text = document("a.txt", 4);
  user.ingest(text);
  user.ingest(text.fork("b.txt", 2, 2));
  user.limits = room_for(6, 2);
  user.ingest(document("c.txt", 3));
  EXPECT_EQ(user.stored(), (Pages{{"b.txt", 3}, {"c.txt", 3}}));
  EXPECT_EQ(slots(), 6);
}

TEST_F(Eviction, SparesSavedInputsAndContextsInUse) {
  const Text saved = document("chat", 2).saved_as("plans");
  const Text busy = document("busy.txt", 2);
  const ContextId id = user.ingest(saved);
  const auto chain = user.open(busy);
  user.fill(*chain, busy, 1);
  user.ingest(document("idle.txt", 2));
  user.limits.target = 0;
  user.ingest(document("new.txt", 3));
  user.fill(*chain, busy);
  EXPECT_EQ(user.stored(), (Pages{{"chat", 0}, {"busy.txt", 2}, {"new.txt", 3}}));
  EXPECT_EQ(survey(*chain, busy), "--");
  EXPECT_TRUE(holds_page(*chain, busy, 0) && holds_page(*chain, busy, 1));
  EXPECT_EQ(user.store.read(id), saved.input);
}

TEST_F(Eviction, CountsWhatRunningCommandsHaveReserved) {
  user.limits = room_for(8, 2);
  user.limits.cap += kLeaseBytes;
  user.limits.spill = 3 * kSlotBytes;
  auto chain = user.open(document("a.txt", 3));
  user.limits.spill = 0;
  EXPECT_TRUE(throws_with<StoreError>([&] { user.open(document("b.txt", 3)); }, {"saved or in use"}));
  user.open(document("b.txt", 2));
  chain.reset();
  EXPECT_TRUE(segments().empty());
  user.open(document("b.txt", 8));
}

TEST_F(Eviction, RemovalGivesItsRoomBack) {
  user.limits = room_for(8, 2);
  user.ingest(document("old.txt", 2));
  for (int round = 0; round < 3; ++round) user.remove(user.ingest(document(std::to_string(round), 6)));
  EXPECT_EQ(user.stored(), (Pages{{"old.txt", 2}}));
  EXPECT_EQ(slots(), 2);
}

TEST_F(Eviction, ARefusalChangesNothingAndNamesACapThatWorks) {
  user.ingest(document("idle.txt", 3));
  const auto busy = user.open(document("busy.txt", 100));
  const Files before = disk.files();
  const Text large = document("large.txt", 200);
  user.limits = {2 << 20, 2 << 20};
  std::string message;
  try {
    user.open(large);
  } catch (const StoreError& error) {
    message = error.what();
  }
  EXPECT_TRUE(disk.files() == before);
  ASSERT_NE(message.find("needs 2M of disk, beside 1M"), std::string::npos) << message;
  ASSERT_NE(message.find("--disk 3M"), std::string::npos) << message;
  user.limits = {3 << 20, 3 << 20};
  EXPECT_EQ(user.open(large)->size(), 200);
}

// The larger of what `du` and `du --apparent-size` give.
std::int64_t du(const std::filesystem::path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return 0;
  std::int64_t bytes = std::max<std::int64_t>(status.st_size, status.st_blocks * 512);
  if (S_ISDIR(status.st_mode)) {
    for (const auto& entry : std::filesystem::directory_iterator(path)) bytes += du(entry.path());
  }
  return bytes;
}

// Measures the store before each step that makes it smaller, and so sees every peak. It skips the waiting.
class Watchful : public FileSystem {
 public:
  explicit Watchful(std::filesystem::path path) : path_(std::move(path)) {}

  std::int64_t peak() {
    const std::lock_guard lock(mutex_);
    return peak_ = std::max(peak_, du(path_));
  }
  int sync(int) override { return 0; }
  int resize(int descriptor, std::int64_t size) override {
    peak();
    return FileSystem::resize(descriptor, size);
  }
  int remove(const std::filesystem::path& path) override {
    peak();
    return FileSystem::remove(path);
  }

 private:
  std::filesystem::path path_;
  std::mutex mutex_;
  std::int64_t peak_ = 0;
};

TEST(Cap, HoldsOnARealDiskWhileTenTimesAsMuchIsWritten) {
  constexpr std::int64_t kCap = 1 << 20;
  const TempDir temp;
  Watchful disk(temp.path());
  std::mt19937_64 random(1);
  Text text;
  for (std::int64_t written = 0; written < 10 * kCap;) {
    const std::int64_t kept = random() % 2 == 0 ? 0 : text.pages() / 2;
    const auto added = static_cast<std::int64_t>(1 + random() % 40);
    text = text.fork(std::to_string(written), kept, added);
    User user(temp.path(), disk);
    user.limits = {kCap, kCap};
    user.ingest(text);
    written += added * kSlotBytes;
    ASSERT_LE(disk.peak(), kCap) << written;
    ASSERT_LE(user.store.disk_bytes(), du(temp.path()));
  }
  EXPECT_GT(disk.peak(), kCap * 2 / 3);
}

using FullDisk = SimulatedStore;

TEST_F(FullDisk, IsAClearErrorThatKeepsWhatWasDone) {
  const Text text = document("a.txt", 6);
  // Room runs out in a page, and then in the catalogue.
  for (const std::int64_t room : {kSlotBytes / 2, kSlotBytes + 100}) {
    disk.leave_room(INT64_MAX);
    auto chain = user.open(text);
    user.fill(*chain, text, 2);
    disk.leave_room(room);
    const auto go_on = [&] {
      if (const std::error_code error = write_page(*chain, text, 2)) throw user.folder.write_error(error);
      chain->flush(user.warnings.sink());
    };
    EXPECT_TRUE(throws_with<StoreError>(go_on, {"/store", "No space left", "Free some space"}));
    EXPECT_EQ(throws_with<StoreError>([&] { chain->check(); }, {}), room > kSlotBytes);
    chain.reset();
    disk.leave_room(INT64_MAX);
    EXPECT_EQ(user.look(text), "++----");
  }
  EXPECT_EQ(user.warnings.about(""), 0);
}

TEST_F(FullDisk, OpensWhatIsWhollyStoredAndEvictsNothing) {
  const Text text = document("a.txt", 2);
  user.ingest(text);
  user.ingest(document("b.txt", 3));
  disk.leave_room(0);
  user.limits = {user.store.counted_bytes(), 0};
  EXPECT_EQ(user.look(text), "++");
  EXPECT_EQ(user.stored(), (Pages{{"a.txt", 2}, {"b.txt", 3}}));
  EXPECT_TRUE(throws_with<StoreError>([&] { user.open(text.grown(1)); }, {"No space left"}));
}

TEST_F(FullDisk, StillListsVerifiesAndRemoves) {
  const Text text = document("a.txt", 2);
  const ContextId id = user.ingest(text);
  user.ingest(document("b.txt", 3));
  disk.leave_room(0);
  EXPECT_EQ(user.stored(), (Pages{{"a.txt", 2}, {"b.txt", 3}}));
  EXPECT_EQ(user.store.verify([](auto...) {}).size(), 2);
  user.remove(id);
  EXPECT_EQ(user.stored(), (Pages{{"b.txt", 3}}));
  EXPECT_EQ(slots(), 3);
  disk.leave_room(INT64_MAX);
  EXPECT_EQ(user.open(text)->lost(), 0);
  EXPECT_EQ(user.warnings.about(""), 0);
}

TEST_F(FullDisk, StillListsAndRemovesWithARuinedCatalogue) {
  const ContextId id = user.ingest(document("a.txt", 2));
  user.ingest(document("b.txt", 3));
  disk.erase(path / kCatalogueFolder);
  disk.leave_room(0);
  EXPECT_EQ(user.stored(), (Pages{{"a.txt", 2}, {"b.txt", 3}}));
  user.remove(id);
  EXPECT_EQ(slots(), 3);
  disk.leave_room(INT64_MAX);
  EXPECT_EQ(user.look(document("b.txt", 3)), "+++");
}

}  // namespace
}  // namespace longreach::test
