#include <fmt/core.h>

#include <functional>

#include "storage/catalogue.h"
#include "tests/storage/store_fixture.h"
#include "tests/storage/workload.h"

namespace longreach::test {
namespace {

using namespace storage;

class Damage : public SimulatedStore {
 protected:
  StoredContext verify() const {
    return user.store.verify([](std::int64_t done, std::int64_t total) { EXPECT_LT(done, total); }).at(0);
  }

  // The next use finds just these pages, and makes the store whole.
  void expect_repair(const std::string& letters) {
    auto chain = user.open(text);
    EXPECT_EQ(survey(*chain, text), letters);
    EXPECT_EQ(chain->lost(), std::ranges::count(letters, '-'));
    user.fill(*chain, text);
    chain.reset();
    EXPECT_EQ(user.stored(), (Pages{{"a.txt", 4}}));
    EXPECT_EQ(user.look(text), "++++");
    EXPECT_EQ(verify().damaged_pages, 0);
    EXPECT_EQ(slots(), 4);
  }

  const Text text = document("a.txt", 4);
  const ContextId id = user.ingest(text);
  const std::string segment = segment_of(text, 0);
  const std::string input = path / input_name(id);
  const std::string marker = path / "longreach.store";
};

TEST_F(Damage, AFlippedBitInAHeaderIsAMiss) {
  for (const std::int64_t offset : {0, 16, 32, 40, 2000, 4095}) {
    flip_bit(segment, kSlotBytes + offset);
    expect_repair("+-++");
  }
}

TEST_F(Damage, VerifyMarksAFlippedBitInABodyUntilThePageIsWrittenAgain) {
  flip_bit(segment, 3 * kSlotBytes - 1);
  EXPECT_EQ(user.look(text), "++!+");
  const StoredContext context = verify();
  EXPECT_EQ(std::pair(context.stored_pages, context.damaged_pages), std::pair(3L, 1L));
  EXPECT_EQ(user.store.list().at(0).damaged_pages, 1);
  expect_repair("++-+");
}

TEST_F(Damage, SwappedSlotsAreMisses) {
  std::string bytes = disk.files().at(segment);
  std::swap_ranges(&bytes[0], &bytes[kSlotBytes], &bytes[2 * kSlotBytes]);
  disk.overwrite(segment, bytes);
  expect_repair("-+-+");
  disk.overwrite(segment, bytes);
  EXPECT_EQ(verify().damaged_pages, 2);
}

TEST_F(Damage, ACutSegmentLosesOnlyItsEnd) {
  disk.overwrite(segment, disk.files().at(segment).substr(0, 3 * kSlotBytes - 1));
  EXPECT_EQ(user.store.list().at(0).damaged_pages, 2);
  expect_repair("++--");
}

TEST_F(Damage, DeletedSegmentsAreMisses) {
  disk.erase(segment);
  EXPECT_EQ(verify().damaged_pages, 4);
  expect_repair("----");
  disk.erase(path / kSegmentsFolder);
  expect_repair("----");
}

TEST_F(Damage, ASegmentCutWhileInUseIsAnErrorAndCanBeWrittenAgain) {
  const auto chain = user.open(text);
  disk.overwrite(segment, "");
  EXPECT_THROW(holds_page(*chain, text, 1), DamageError);
  for (std::int64_t page = 0; page < 4; ++page) ASSERT_FALSE(write_page(*chain, text, page));
  chain->flush(user.warnings.sink());
  EXPECT_EQ(user.look(text), "++++");
}

TEST_F(Damage, NoFlippedBitOrCutInAnInputIsEverRead) {
  const std::string whole = disk.files().at(input);
  for (std::int64_t offset = 0; offset < std::ssize(whole); ++offset) {
    disk.overwrite(input, whole.substr(0, offset));
    EXPECT_THROW(user.store.read(id), DamageError) << offset;
    disk.overwrite(input, whole);
    flip_bit(input, offset);
    const bool only_the_time = offset >= 40 && offset < 48;
    EXPECT_EQ(throws_with<DamageError>([&] { user.store.read(id); }, {input}), !only_the_time) << offset;
  }
}

TEST_F(Damage, AnInputIsReplacedAtItsNextUseWithOneWarning) {
  flip_bit(input, std::ssize(disk.files().at(input)) - 1);
  EXPECT_FALSE(verify().readable);
  expect_repair("++++");
  EXPECT_EQ(user.store.read(id), text.input);
  EXPECT_EQ(user.warnings.about("has been replaced"), 1);
  EXPECT_EQ(user.warnings.about(""), 1);
}

TEST_F(Damage, AnInputThatMayHaveBeenSavedIsLeftToItsOwner) {
  disk.overwrite(input, "ruin");
  disk.erase(path / kCatalogueFolder);
  user.limits.target = 0;
  user.ingest(document("b.txt", 1));
  EXPECT_EQ(user.stored(), (Pages{{"?", 0}, {"b.txt", 1}}));
  user.remove(id);
  EXPECT_EQ(user.stored(), (Pages{{"b.txt", 1}}));
}

TEST_F(Damage, AnyDamageToTheMarkerGivesOneWarningAndKeepsTheInputs) {
  const std::string whole = disk.files().at(marker);
  for (std::size_t offset = 0; offset < whole.size(); ++offset) {
    std::string flipped = whole;
    flipped[offset] ^= 1;
    for (const std::string& bytes : {flipped, whole.substr(0, offset)}) {
      disk.overwrite(marker, bytes);
      user.warnings = {};
      EXPECT_EQ(user.stored().size(), 1);
      EXPECT_EQ(user.store.read(id), text.input);
      ASSERT_EQ(user.warnings.about("longreach.store was missing or damaged"), 1) << bytes;
    }
  }
  EXPECT_EQ(user.look(text), "----");
}

class Ruins : public SimulatedStore {
 protected:
  // The catalogue then has several tables, and the last page is named only by the newest.
  Ruins() {
    user.ingest(document("chat", 1).saved_as("plans"));
    user.ingest(text, 2);
    user.ingest(text);
  }

  void expect_survival(const std::function<void(SimulatedDisk&)>& ruin) const {
    SimulatedDisk copy = disk;
    ruin(copy);
    User survivor(path, copy);
    EXPECT_EQ(survivor.look(text), "+++");
    EXPECT_EQ(survivor.stored(), (Pages{{"chat", 1}, {"a.txt", 3}}));
    survivor.limits.target = 0;
    survivor.ingest(document("b.txt", 3));
    EXPECT_EQ(survivor.stored(), (Pages{{"chat", 0}, {"b.txt", 3}}));
    EXPECT_LE(survivor.warnings.about("has been rebuilt"), 1);
    EXPECT_EQ(survivor.warnings.about(""), survivor.warnings.about("has been rebuilt"));
  }

  void expect_survival(const std::string& file, const std::string& bytes) const {
    SCOPED_TRACE(fmt::format("{} with {} bytes", file, bytes.size()));
    expect_survival([&](SimulatedDisk& copy) { copy.overwrite(file, bytes); });
  }

  const Text text = document("a.txt", 3);
  const std::filesystem::path home = path / kCatalogueFolder;
};

TEST_F(Ruins, OfAnyFileOfTheCatalogueKeepThePages) {
  std::mt19937_64 random(1);
  for (const auto& file : named(disk.files(), home.native())) {
    const auto& [name, whole] = file;
    expect_survival([&](SimulatedDisk& copy) { copy.erase(file.first); });
    std::string noise(std::max<std::size_t>(whole.size(), 100), '\0');
    expect_survival(name, noise);
    std::ranges::generate(noise, std::ref(random));
    expect_survival(name, noise);
    const std::size_t step = stride() * (name.ends_with(".sst") ? 197 : 17);
    for (std::size_t offset = 0; offset < whole.size() && !HasFailure(); offset += step) {
      expect_survival(name, whole.substr(0, offset));
      std::string flipped = whole;
      flipped[offset] ^= 4;
      expect_survival(name, flipped);
    }
  }
}

// A manifest that ends between two records must not pass for an older catalogue.
TEST_F(Ruins, AManifestCutAnywhereLosesNoName) {
  const auto [name, whole] = *named(disk.files(), "/MANIFEST-").rbegin();
  for (std::size_t size = 0; size < whole.size(); ++size) {
    disk.overwrite(name, whole.substr(0, size));
    std::size_t names = 0;
    const bool noticed =
        throws_with<CatalogueError>([&] { names = Catalogue(user.folder).pages().size(); }, {});
    ASSERT_TRUE(noticed || names == 4) << size;
  }
}

TEST_F(Ruins, OfTheCataloguesFolderKeepThePages) {
  expect_survival([&](SimulatedDisk& copy) { copy.erase(home); });
  expect_survival(home, "a file");
  disk.erase(home);
  user.store.list();
  EXPECT_EQ(user.warnings.about("has been rebuilt"), 1);
}

TEST_F(Ruins, ARebuildSyncsWhatAKilledCommandWroteBeforeItNamesIt) {
  const Text longer = text.grown(2);
  auto chain = user.open(longer);
  ASSERT_FALSE(write_page(*chain, longer, 4));  // So the page before it has its place.
  chain->flush(user.warnings.sink());
  disk.arm({.at = 1, .error = EIO, .lasting = true, .kill = true});
  ASSERT_FALSE(write_page(*chain, longer, 3));
  chain.reset();
  disk.arm({});
  disk.erase(home);
  EXPECT_EQ(user.look(longer), "+++++");
  after_power_cuts([&](SimulatedDisk& after) { EXPECT_EQ(User(path, after).look(longer), "+++++"); });
}

TEST_F(Ruins, UnderARunningCommandAreRebuiltByItsNextCommit) {
  const Text longer = text.grown(2);
  const auto chain = user.open(longer);
  disk.erase(home);
  user.fill(*chain, longer);
  EXPECT_EQ(user.warnings.about("has been rebuilt"), 1);
  EXPECT_EQ(user.look(longer), "+++++");
}

}  // namespace
}  // namespace longreach::test
