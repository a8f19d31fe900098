#include <cstdlib>

#include "storage/journal.h"
#include "tests/storage/store_fixture.h"
#include "tests/storage/workload.h"

namespace longreach::test {
namespace {

using namespace storage;

// A store of format 1, as the default store on a disk in memory.
class Migration : public testing::TestWithParam<const char*> {
 protected:
  Migration() {
    setenv("XDG_CACHE_HOME", "/xdg/cache", 1);
    setenv("XDG_DATA_HOME", "/xdg/data", 1);
    const std::filesystem::path source = std::filesystem::path(LONGREACH_STORES) / GetParam();
    const Folder folder(path, old);
    for (const auto& [name, bytes] : files_in(source)) {
      const std::filesystem::path below = std::filesystem::path(name).lexically_relative(source);
      folder.make(below.parent_path());
      old.overwrite(path / below, bytes);
    }
    folder.make(kSegmentsFolder);
    folder.sync({});
    folder.sync_path();
    for (const ContextId id : list_contexts(folder)) {
      inputs[id] = read_input(folder, id, Texts::kLoad).value();
      if (!inputs[id].input.name.empty()) saved = id;
    }
  }
  ~Migration() override {
    unsetenv("XDG_CACHE_HOME");
    unsetenv("XDG_DATA_HOME");
  }

  void expect_whole(SimulatedDisk& disk, bool moved = true) const {
    const User user(path, disk);
    const std::vector<StoredContext> contexts = user.store.list();
    ASSERT_EQ(contexts.size(), inputs.size());
    for (const StoredContext& context : contexts) {
      const StoredInput& before = inputs.at(context.id);
      EXPECT_EQ(context.input.name, before.input.name);
      EXPECT_EQ(context.tokens, before.tokens);
      EXPECT_EQ(context.stored_pages, std::ssize(before.keys));
      EXPECT_TRUE(user.store.read(context.id) == before.input);
    }
    EXPECT_EQ(named(disk.files(), "/xdg/data/").size(), moved ? 1 : 0);
    EXPECT_EQ(disk.files().contains(path / input_name(saved)), !moved);
    EXPECT_EQ(named(disk.files(), "/images/").size(), named(old.files(), "/images/").size());
  }

  const std::filesystem::path path = "/xdg/cache/longreach";
  SimulatedDisk old;
  std::map<ContextId, StoredInput> inputs;
  ContextId saved = 0;
};

TEST_P(Migration, MovesSavedConversationsOutOfTheCache) {
  SimulatedDisk disk = old;
  User user(path, disk);
  user.ingest(document("new.txt", 1));
  EXPECT_EQ(user.warnings.about("/xdg/data/longreach/conversations"), 1);
  disk.erase(path);
  EXPECT_TRUE(user.store.read(saved) == inputs.at(saved).input);
  EXPECT_EQ(user.store.list().at(0).input.name, inputs.at(saved).input.name);
}

TEST_P(Migration, CanBeKilledOrLosePowerAtAnyStep) {
  SimulatedDisk undisturbed = old;
  undisturbed.arm({.error = ENOSPC});
  User(path, undisturbed).store.list();
  for (std::int64_t at = 0; at < undisturbed.operations() && !HasFailure(); at += stride()) {
    SCOPED_TRACE(at);
    SimulatedDisk killed = old;
    killed.arm({.at = at, .error = ENOSPC, .lasting = true, .kill = true});
    User(path, killed).store.list();
    killed.arm({});
    for (int seed = 0; seed < 3; ++seed) {
      SimulatedDisk disk = killed;
      std::mt19937_64 random(at * 3 + seed);
      if (seed > 0) disk.cut_power(random);
      expect_whole(disk);
      disk.cut_power(random);
      expect_whole(disk);
    }
  }
}

TEST_P(Migration, WaitsForRoomAndForOlderPrograms) {
  SimulatedDisk disk = old;
  disk.leave_room(0);
  expect_whole(disk, false);
  disk.leave_room(INT64_MAX);
  {
    User user(path, disk);
    const File open(user.folder, input_name(saved), 0);
    open.hold(1);
    expect_whole(disk, false);
    EXPECT_TRUE(throws_with<StoreError>([&] { user.open(document("new.txt", 1)); }, {"an older longreach"}));
  }
  expect_whole(disk);
}

TEST_P(Migration, KeepsWhatIsLeftOfADamagedConversation) {
  SimulatedDisk disk = old;
  std::string bytes = disk.files().at(path / input_name(saved));
  bytes.back() ^= 1;
  disk.overwrite(path / input_name(saved), bytes);
  User user(path, disk);
  user.store.list();
  Input rest = inputs.at(saved).input;
  rest.parts.pop_back();
  EXPECT_TRUE(user.store.read(saved) == rest);
  EXPECT_TRUE(holder_of(disk.files(), bytes).ends_with(".damaged"));
  user.remove(saved);
  EXPECT_TRUE(named(disk.files(), "/xdg/data/").empty());
}

INSTANTIATE_TEST_SUITE_P(Stores, Migration, testing::Values("1", "1-chat"));

}  // namespace
}  // namespace longreach::test
