#include <fmt/core.h>

#include "storage/audit.h"
#include "storage/inventory.h"
#include "tests/storage/store_fixture.h"

namespace longreach::test {
namespace {

using namespace storage;
using Growing = SimulatedStore;

TEST_F(Growing, AChainGoesOnInItsSegmentAndIsFoundAgain) {
  const Text first = document("talk", 2).growing(9);
  const Text second = first.grown(3).growing(9);
  auto chain = user.open(first);
  user.fill(*chain, first);
  user.grow(*chain, second, 2);
  for (const std::int64_t page : {2, 3, 4}) ASSERT_FALSE(write_page(*chain, second, page));
  chain.reset();
  EXPECT_EQ(segments().size(), 1);
  disk.erase(path / kCatalogueFolder);
  EXPECT_EQ(user.store.list().at(0).id, 9);
  EXPECT_EQ(user.look(second), "+++++");
}

TEST_F(Growing, WhatIsTakenBackLeavesTheDiskAtOnce) {
  const Text first = document("talk", 4).growing(9);
  const Text second = first.fork("other", 2, 1).growing(9);
  user.ingest(first.fork("shared", 3, 0));
  const auto chain = user.open(first);
  user.fill(*chain, first);
  user.grow(*chain, second, 2);
  EXPECT_EQ(survey(*chain, second), "++-");
  after_power_cuts([&](SimulatedDisk& after) {
    EXPECT_EQ(holder_of(after.files(), first.token_bytes(3)), "");
    EXPECT_NE(holder_of(after.files(), first.token_bytes(2)), "");
  });
  user.grow(*chain, first, 2);
  EXPECT_EQ(survey(*chain, first), "+++-");
}

TEST_F(Growing, OnAFullDiskItOpensAsItWasButNotShorter) {
  const Text text = document("talk", 3).growing(9);
  {
    const auto chain = user.open(text);
    for (const std::int64_t page : {0, 1, 2}) ASSERT_FALSE(write_page(*chain, text, page));
  }
  disk.leave_room(0);
  user.limits.cap = user.store.counted_bytes() - 1;
  EXPECT_EQ(user.look(text), "+++");
  EXPECT_THROW(user.open(text.fork("talk", 2, 0).growing(9)), StoreError);
}

TEST_F(Growing, ATailTouchesNoFile) {
  const Text text = document("talk", 2).growing(9);
  const auto chain = user.open(text);
  disk.arm({});
  chain->grow(2, std::span(text.tokens).subspan(2 * kPageTokens), {}, 1000, user.warnings.sink());
  EXPECT_EQ(disk.operations(), 0);
}

// Counts what a command reads and writes.
class Metered : public SimulatedDisk {
 public:
  std::int64_t write(int descriptor, std::span<const std::byte> bytes, std::int64_t offset) override {
    moved += std::ssize(bytes);
    return SimulatedDisk::write(descriptor, bytes, offset);
  }
  int open(const std::filesystem::path& path, int flags) override {
    opened += path.native().find(kCatalogueFolder) == std::string::npos ? 1 : 0;
    return SimulatedDisk::open(path, flags);
  }

  std::atomic<std::int64_t> moved = 0;
  std::atomic<std::int64_t> opened = 0;
};

TEST(Work, OfStoringATextDoesNotGrowWithTheStore) {
  const auto cost_beside = [](int contexts) {
    Metered disk;
    User user("/store", disk);
    for (int n = 0; n < contexts; ++n) user.ingest(document(fmt::format("old {}", n), 0));
    user.ingest(document("long", 10L * contexts));
    disk.moved = disk.opened = 0;
    for (int n = 0; n < 20; ++n) user.ingest(document(fmt::format("new {}", n), 1));
    return std::pair(disk.moved.load(), disk.opened.load());
  };
  const auto [few_bytes, few_files] = cost_beside(10);
  const auto [many_bytes, many_files] = cost_beside(100);
  EXPECT_EQ(many_files, few_files);
  EXPECT_LT(many_bytes, few_bytes * 3 / 2);
}

// The audit is the plain twin of the ledger.
TEST_F(Growing, TheLedgerKeptByKeyIsWhatAnAuditFinds) {
  std::mt19937_64 random(5);
  std::vector<Text> texts{document("first", 3)};
  const std::int64_t cap = overhead_bytes(0) + 30 * kSlotBytes;
  user.limits = {cap, cap * 9 / 10};
  for (int round = 0; round < 60 && !HasFailure(); ++round) {
    const Text& old = texts[random() % texts.size()];
    const auto kept = static_cast<std::int64_t>(random() % (std::min<std::int64_t>(old.pages(), 6) + 1));
    Text text = old.fork(fmt::format("{}", random() % 8), kept, static_cast<std::int64_t>(random() % 5));
    if (round % 3 == 1) text = text.as_prompt("");
    if (round % 3 == 2) text = text.growing(1 + random() % 3);
    user.ingest(text, random() % 4 == 0 ? text.pages() / 2 : text.pages());
    texts.push_back(std::move(text));

    transact(user.folder, user.warnings.sink(), [&](const Transaction& transaction) {
      const Ledger ledger(user.folder, transaction.catalogue);
      ASSERT_TRUE(ledger.is_balanced()) << round;
      const Inventory inventory(user.folder, ledger);
      EXPECT_TRUE(inventory.lost.empty()) << round;
      std::int64_t bytes = slots() * kSlotBytes;
      for (const auto& [id, context] : inventory.contexts) bytes += ledger.find(id).value().bytes;
      EXPECT_EQ(ledger.total(), bytes) << round;
      EXPECT_EQ(std::ssize(inventory.pages), slots()) << round;
    });
  }
}

}  // namespace
}  // namespace longreach::test
