#include "memory/page_format.h"
#include "tests/engine/store/fixture.h"
#include "tests/support/damage.h"

namespace longreach::test {
namespace {

using memory::kFirstBlockItem;
using memory::kRecordItem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// The parameter is whether the pools are tiny.
class Repair : public StoreFixture, public testing::WithParamInterface<bool> {
 protected:
  Repair() {
    if (GetParam()) options.cache_bytes = 0;
    tokens.resize(kWhole);  // With no tail, nothing is read until a question comes.
    const Session first = start();
    expected = first.answer();
    format.emplace(first.engine.impl().plan.ranks.front().layout);
    slot_bytes = storage::kPageHeaderBytes + format->bytes;
    segment = only_segment(options.store);
    original = read_bytes(segment, 0, kPages * slot_bytes);
  }

  std::int64_t offset_of(std::int64_t page, std::int64_t layer, std::int64_t item) const {
    return page * slot_bytes + storage::kPageHeaderBytes + format->layers[layer].item_offset(item);
  }

  void expect_mended(const Session& session, std::int64_t pages) const {
    EXPECT_TRUE(session.answer() == expected);
    EXPECT_THAT(session.warnings, ElementsAre(HasSubstr("computed again")));
    EXPECT_EQ(session.computed, pages);
    const Session next = start();
    EXPECT_EQ(next.cached, kWhole);
    EXPECT_TRUE(next.answer() == expected);
    EXPECT_THAT(next.warnings, IsEmpty());
  }
  bool is_as_it_was() const {
    return read_bytes(only_segment(options.store), 0, kPages * slot_bytes) == original;
  }

  Logits expected;
  std::optional<memory::PageFormat> format;
  std::int64_t slot_bytes = 0;
  std::filesystem::path segment;
  std::string original;
};

INSTANTIATE_TEST_SUITE_P(, Repair, testing::Bool(),
                         [](const auto& tiny) { return tiny.param ? "TinyPools" : "RoomyPools"; });

// By the last layer, the question has added up heat that the second try must not count again.
TEST_P(Repair, AFlippedBitInABlockOfTheLastLayer) {
  flip_bit(segment, offset_of(kPages - 1, 7, kFirstBlockItem + 3) + 100);
  expect_mended(start(), 1);
  EXPECT_TRUE(is_as_it_was());
}

TEST_P(Repair, AFlippedBitInASketchUnderEachRuleOfIngest) {
  for (const std::int64_t page : {1, 3, 5}) flip_bit(segment, offset_of(page, page, kRecordItem) + 900);
  expect_mended(start(), 3);
  EXPECT_TRUE(is_as_it_was());
}

TEST_P(Repair, AFlippedBitInAHeader) {
  flip_bit(segment, 2 * slot_bytes + 50);
  const Session session = start();
  EXPECT_EQ(session.cached, kWhole - 256);
  expect_mended(session, 1);
  EXPECT_TRUE(is_as_it_was());
}

TEST_P(Repair, SwappedBlocks) {
  swap_bytes(segment, offset_of(0, 2, kFirstBlockItem), offset_of(kPages - 1, 2, kFirstBlockItem),
             format->layers[2].block_bytes);
  expect_mended(start(), 2);
  EXPECT_TRUE(is_as_it_was());
}

TEST_P(Repair, SwappedPages) {
  swap_bytes(segment, slot_bytes, 4 * slot_bytes, slot_bytes);
  expect_mended(start(), 2);
  EXPECT_TRUE(is_as_it_was());
}

TEST_P(Repair, AFileThatIsEmptiedWhileItRuns) {
  const Session session = start();
  std::filesystem::resize_file(segment, 0);
  expect_mended(session, kPages);
  EXPECT_TRUE(is_as_it_was());
}

TEST_P(Repair, AFileThatWasCutShort) {
  std::filesystem::resize_file(segment, 5 * slot_bytes - 1);
  expect_mended(start(), 3);
  EXPECT_TRUE(is_as_it_was());
}

TEST_P(Repair, AFileThatIsDeletedWhileItRuns) {
  {
    const Session session = start();
    std::filesystem::remove(segment);
    EXPECT_TRUE(session.answer() == expected);
  }
  const Session session = start();
  EXPECT_EQ(session.cached, 0);
  EXPECT_TRUE(session.answer() == expected);
  EXPECT_EQ(start().cached, kWhole);
}

TEST_P(Repair, AStoreThatIsDeletedDuringAnIngest) {
  tokens = random_tokens(kWhole, 6);
  Engine engine(*model, Session::with_kept(options, kWhole), 2000);
  Context context(engine);
  context.keep(tokens, {}, {.progress = [&](const Progress& progress) {
                 if (progress.done == 0) std::filesystem::remove_all(options.store);
               }});
  EXPECT_TRUE(Session::answer_on(context) == undisturbed());
}

TEST_P(Repair, DamageThatOnlyVerifyMeets) {
  flip_bit(segment, offset_of(2, 7, kFirstBlockItem + 13));
  const auto damaged = [&] { return store().verify([](std::int64_t, std::int64_t) {}).at(0).damaged_pages; };
  EXPECT_EQ(damaged(), 1);
  expect_mended(start(), 1);
  EXPECT_EQ(damaged(), 0);
}

TEST_P(Repair, ARepairCanBeCancelledAndGoneOnWith) {
  const Session session = start();
  std::filesystem::resize_file(segment, 0);
  struct Cancelled {};
  const Observer impatient{.progress = [](const Progress& progress) {
    if (progress.stage == Stage::kRepair && progress.done == 512) throw Cancelled();
  }};
  EXPECT_THROW(Session::answer_on(session.context, impatient), Cancelled);
  EXPECT_TRUE(session.answer() == expected);
  EXPECT_EQ(session.computed, kPages - 2);
}

using Spill = StoreFixture;

// The one nameless file that this process has open in a folder.
std::filesystem::path nameless_file_in(const std::filesystem::path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code gone;
    if (std::filesystem::read_symlink(entry, gone).parent_path() == folder) return entry;
  }
  throw std::logic_error("no file is open there");
}

TEST_F(Spill, PagesThatAreNotKeptAreRepairedToo) {
  const Logits expected = undisturbed();
  options.cache_bytes = 0;
  const Session session(*model, options, tokens, false);
  std::filesystem::resize_file(nameless_file_in(options.store), 0);
  EXPECT_TRUE(session.answer() == expected);
  EXPECT_THAT(session.warnings, ElementsAre(HasSubstr("computed again")));
  EXPECT_TRUE(std::filesystem::is_empty(options.store));
}

TEST_F(Spill, ADiskThatLosesEachRepairIsAnErrorAndNoLoop) {
  options.cache_bytes = 0;
  const Session session(*model, options, tokens, false);
  const auto lose_all = [&] {
    Context(session.context).save();
    std::filesystem::resize_file(nameless_file_in(options.store), 0);
  };
  lose_all();
  EXPECT_THROW(Session::answer_on(session.context, {.progress = [&](const Progress&) { lose_all(); }}),
               storage::DamageError);
}

TEST_F(Spill, APageOfScratchHasNoInputAndIsAnError) {
  options.cache_bytes = 0;
  Engine engine(*model, options, 2000);
  Context context(engine);
  context.extend(tokens);
  context.save();
  std::filesystem::resize_file(nameless_file_in(options.store), 0);
  EXPECT_THROW(Session::answer_on(context), storage::DamageError);
}

}  // namespace
}  // namespace longreach::test
