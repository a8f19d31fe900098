#include <sys/stat.h>

#include "tests/storage/store_fixture.h"
#include "tests/support/temp_dir.h"

namespace longreach::test {
namespace {

using namespace storage;
namespace fs = std::filesystem;

TEST(StoreFolder, IsPrivateWhateverTheUmask) {
  for (const mode_t mask : {0, 0777}) {
    const TempDir temp;
    const mode_t before = umask(mask);
    User user(temp.path() / "cache" / "store");
    user.folder.prepare(user.warnings.sink());
    user.ingest(document("a.txt", 2));
    umask(before);
    for (const auto& entry : fs::recursive_directory_iterator(temp.path())) {
      EXPECT_EQ(entry.status().permissions(), fs::perms(entry.is_directory() ? 0700 : 0600)) << entry;
    }
    EXPECT_EQ(user.look(document("a.txt", 2)), "++");
  }
}

TEST(StoreFolder, KeepsFilesThatAreNotItsOwn) {
  const TempDir temp;
  for (const char* name : {"notes.txt", "CURRENT", "000001.sst", "inputs/letter.input", "inputs/12.input",
                           "segments/film.kv", "segments/0123456789abcdef-100.kv", "segments/old/clip"}) {
    temp.write(name, "mine");
  }
  const Files before = files_in(temp.path());
  User user(temp.path());
  EXPECT_EQ(user.stored(), Pages{});
  user.limits.target = 0;
  user.ingest(document("a.txt", 1));
  fs::remove_all(temp.path() / "catalogue.rocksdb");
  user.remove(user.ingest(document("b.txt", 1)));
  const Files after = files_in(temp.path());
  EXPECT_TRUE(std::ranges::includes(after, before));
}

TEST(StoreFolder, IsNotMadeByLookingAtIt) {
  const TempDir temp;
  for (const fs::path& path : {temp.path(), temp.path() / "missing"}) {
    const User user(path);
    EXPECT_TRUE(user.store.list().empty());
    EXPECT_TRUE(user.store.verify([](auto...) {}).empty());
    EXPECT_EQ(user.store.disk_bytes(), 0);
    EXPECT_THROW(user.store.read(1), DamageError);
    user.remove(1);
  }
  EXPECT_TRUE(fs::is_empty(temp.path()));
}

using NewerFormat = SimulatedStore;

TEST_F(NewerFormat, IsRefusedWithNothingChanged) {
  const ContextId id = user.ingest(document("a.txt", 1));
  disk.overwrite(path / "longreach.store", "longreach store 3\nwhatever comes next\n");
  disk.erase(path / kSegmentsFolder);
  disk.arm({});
  const std::function<void()> uses[] = {[&] { user.store.list(); }, [&] { user.store.read(id); },
                                        [&] { user.remove(id); }, [&] { user.store.verify([](auto...) {}); },
                                        [&] { user.open(document("a.txt", 1)); }};
  for (const auto& use : uses)
    EXPECT_TRUE(throws_with<StoreError>(use, {"format 3", "format 2", "Upgrade", "delete that file"}));
  EXPECT_EQ(disk.history(), "");
}

}  // namespace
}  // namespace longreach::test
