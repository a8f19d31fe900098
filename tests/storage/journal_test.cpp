#include "storage/journal.h"

#include <fmt/core.h>

#include "tests/storage/store_fixture.h"
#include "tests/storage/workload.h"

namespace longreach::test {
namespace {

using namespace storage;

constexpr ContextId kJournalId = 7;

std::string numbered_lines(int count) {
  std::string text = "Line 1 of 鯨";
  for (int line = 2; line <= count; ++line) text += fmt::format("\nLine {} of 鯨", line);
  return text;
}

class Journals : public SimulatedStore {
 protected:
  Journal write() const {
    const File lock = shelf.lock(no_warning);
    return Journal::write(shelf, kJournalId, start, {});
  }

  // A turn, and a followed file that grows by a line. Returns the input after each.
  std::vector<Input> converse(Journal& journal) const {
    std::vector<Input> versions{start};
    const auto append = [&](const std::string& more, const std::vector<InputPart>& parts) {
      journal.append(more, parts, {});
      Input next = versions.back();
      next.parts.back().text += more;
      next.parts.insert(next.parts.end(), parts.begin(), parts.end());
      versions.push_back(std::move(next));
    };
    append("", {{kUserRole, "", 1, "Why?"}, {"assistant", "", 1, "Because."}});
    append("", {{"followed", "app.log", 40, "The pump started."}});
    append("\nThe pump stopped.", {});
    append("\nThe valve opened.", {{kUserRole, "", 1, "When?"}, {"assistant", "", 1, ""}});
    return versions;
  }

  JournalContents read() const { return *shelf.read(kJournalId, Texts::kLoad); }

  const Warn no_warning = [](std::string_view warning) { ADD_FAILURE() << warning; };
  const Shelf shelf{user.folder, kSavedFolder};
  const std::string file = path / shelf.file(kJournalId);
  Input start{"tiny",
              "plans",
              {{kDocumentRole, "a.pdf", 3, "One.\nTwo."},
               {kLandmarksRole, "", 1, "0 1 2\n"},
               {kImageRole, "b.png", 1, std::string("\xFFjournal\0\0", 10)}}};
};

TEST_F(Journals, GiveBackAllThatWasAppended) {
  start.parts.insert(start.parts.begin(), {{kDocumentRole, "long.txt", 1, numbered_lines(4000)},
                                           {kDocumentRole, "one-line.txt", 1, std::string(40'000, 'x')}});
  Journal journal = write();
  const Input whole = converse(journal).back();
  EXPECT_TRUE(read().input == whole);
  EXPECT_EQ(read().lost_records, 0);
  EXPECT_TRUE(user.store.read(kJournalId) == whole);
}

TEST_F(Journals, AnAppendWritesOnlyItselfAndSyncsOnce) {
  start.parts.push_back({"followed", "app.log", 1, numbered_lines(4000)});
  Journal journal = write();
  const std::string before = disk.files().at(file);
  disk.arm({});
  journal.append("\nOne more line.", {}, {});
  EXPECT_EQ(disk.history(), "wws");
  EXPECT_TRUE(disk.files().at(file).starts_with(before));
  EXPECT_LT(disk.files().at(file).size(), before.size() + 200);
}

TEST_F(Journals, ADamagedByteCostsOneRecordAtMost) {
  Journal journal = write();
  converse(journal);
  const std::string whole = disk.files().at(file);
  const std::vector<std::string> texts{"One.\nTwo.",        "journal",  "Why?",
                                       "Because.",          "started.", "The pump stopped.",
                                       "The valve opened.", "When?"};
  for (std::int64_t offset = 0; offset < std::ssize(whole) && !HasFailure(); offset += stride()) {
    disk.overwrite(file, whole);
    flip_bit(file, offset);
    const auto [input, state, lost_records, end] = read();
    EXPECT_EQ(lost_records, 1) << offset;
    EXPECT_EQ(std::pair(input.name, input.model), std::pair(start.name, start.model)) << offset;
    std::string all;
    for (const InputPart& part : input.parts) all += part.text;
    EXPECT_LE(std::ranges::count_if(texts, [&](const auto& text) { return all.find(text) == all.npos; }), 1)
        << offset;
    // No page numbers pass to another part.
    EXPECT_TRUE(all.find("0 1 2") == all.npos || input.parts[0].text == texts[0]) << offset;
  }
}

TEST_F(Journals, ALongTextLosesOnlyAStretchAndKeepsItsLineNumbers) {
  const std::string text = numbered_lines(8000);
  start.parts = {{kDocumentRole, "long.txt", 1, text}};
  write();
  flip_bit(file, std::ssize(text) / 2);
  const std::string left = user.store.read(kJournalId).parts.at(0).text;
  EXPECT_GT(left.size(), text.size() - (16 << 10));
  EXPECT_NE(left.find("\uFFFD"), left.npos);
  EXPECT_EQ(std::ranges::count(left, '\n'), 7999);
  EXPECT_TRUE(left.ends_with("\nLine 8000 of 鯨"));
  EXPECT_EQ(user.warnings.about("1 of its records"), 1);
  EXPECT_EQ(user.store.verify([](auto...) {}).at(0).lost_records, 1);
}

TEST_F(Journals, ASectorThatCannotBeReadCostsOnlyItsRecords) {
  class Scratched : public SimulatedDisk {
   public:
    explicit Scratched(const SimulatedDisk& original) : SimulatedDisk(original) {}
    std::int64_t read(int descriptor, std::span<const iovec> parts, std::int64_t offset) override {
      const bool hits = offset < 11 * kSectorBytes &&
                        offset + static_cast<std::int64_t>(parts[0].iov_len) > 10 * kSectorBytes;
      return hits ? -EIO : SimulatedDisk::read(descriptor, parts, offset);
    }
  };
  start.parts = {{kDocumentRole, "long.txt", 1, numbered_lines(8000)}};
  write();
  Scratched scratched(disk);
  const std::string left = User(path, scratched).store.read(kJournalId).parts.at(0).text;
  EXPECT_GT(left.size(), start.parts[0].text.size() - (16 << 10));
  EXPECT_EQ(std::ranges::count(left, '\n'), 7999);
}

TEST_F(Journals, GoOnAfterADamagedOrATornEnd) {
  std::vector<Input> versions;
  {
    Journal journal = write();
    versions = converse(journal);
  }
  const std::string whole = disk.files().at(file);
  const InputPart next{kUserRole, "", 1, "Still there?"};
  for (const bool torn : {false, true}) {
    disk.overwrite(file, whole.substr(0, whole.size() - (torn ? 1 : 0)));
    if (!torn) flip_bit(file, static_cast<std::int64_t>(whole.rfind("\xFFjournal")));
    JournalContents contents;
    Journal::open(shelf, kJournalId, contents)->append("", {&next, 1}, {});
    EXPECT_EQ(contents.lost_records, torn ? 0 : 1);
    EXPECT_EQ(contents.input == versions[3], torn);
    contents.input.parts.push_back(next);
    EXPECT_TRUE(read().input == contents.input);
  }
}

TEST_F(Journals, AnAppendThatIsCutShortLeavesNoPartOfItself) {
  Journal journal = write();
  const std::size_t first = disk.files().at(file).size();
  const std::vector<Input> versions = converse(journal);
  const std::string whole = disk.files().at(file);
  for (std::size_t size = first; size <= whole.size(); ++size) {
    disk.overwrite(file, whole.substr(0, size));
    ASSERT_EQ(std::ranges::count(versions, read().input), 1) << size;
    ASSERT_EQ(read().lost_records, 0) << size;
  }
}

// Each fault strikes a whole journal and then an append, and both are tried again.
TEST_F(Journals, WhatWasReportedAsWrittenOutlivesFaultsAndPowerCuts) {
  const InputPart turn{kUserRole, "", 1, std::string(3000, '?')};
  Input longer = start;
  longer.parts.push_back(turn);
  for (const bool kill : {false, true}) {
    bool failed = true;
    for (std::int64_t at = 0; failed && !HasFailure(); ++at) {
      SimulatedDisk own;
      const Folder folder(path, own);
      const Shelf saved{folder, kSavedFolder};
      std::optional<Journal> journal;
      int done = 0;
      const auto work = [&] {
        const File lock = saved.lock(no_warning);
        if (!journal) journal.emplace(Journal::write(saved, kJournalId, start, {}));
        done = 1;
        journal->append("", {&turn, 1}, {});
        done = 2;
      };
      const auto check = [&] {
        for (int seed = 0; seed < 6; ++seed) {
          SimulatedDisk after = own;
          std::mt19937_64 random(at * 6 + seed);
          after.cut_power(random);
          const Folder again(path, after);
          const auto contents = Shelf{again, kSavedFolder}.read(kJournalId, Texts::kLoad);
          const bool right =
              contents ? contents->input == longer || (done < 2 && contents->input == start) : done == 0;
          EXPECT_TRUE(right) << at << ", " << kill;
        }
      };
      own.arm({.at = at, .error = EIO, .lasting = true, .kill = kill});
      failed = throws_with<StoreError>(work, {});
      own.arm({});
      check();
      if (failed) work();
      check();
    }
  }
}

TEST_F(Journals, AreOpenInOnePlaceAndKnowWhenTheirFileHasGone) {
  std::optional<Journal> journal = write();
  JournalContents contents;
  EXPECT_TRUE(throws_with<StoreError>([&] { Journal::open(shelf, kJournalId, contents); }, {"another chat"}));
  EXPECT_TRUE(throws_with<StoreError>([&] { user.remove(kJournalId); }, {"in use"}));
  EXPECT_TRUE(journal->is_intact());
  const std::string bytes = disk.files().at(file);
  disk.erase(file);
  EXPECT_FALSE(journal->is_intact());
  disk.overwrite(file, bytes);
  EXPECT_FALSE(journal->is_intact());
  journal.reset();
  EXPECT_TRUE(Journal::open(shelf, kJournalId, contents));
  user.remove(kJournalId);
  after_power_cuts([](SimulatedDisk& after) { EXPECT_TRUE(after.files().empty()); });
}

TEST_F(Journals, RecordsWithinATextAreText) {
  write();
  start.parts = {{kImageRole, "copy", 1, disk.files().at(file)}, {kUserRole, "", 1, "After."}};
  write();
  const std::string whole = disk.files().at(file);
  flip_bit(file, static_cast<std::int64_t>(whole.rfind("\xFFjournal", whole.find("copy"))));
  EXPECT_TRUE(read().input.parts == std::vector{start.parts[1]});
}

}  // namespace
}  // namespace longreach::test
