#include <gtest/gtest.h>

#include "tests/engine/conversation.h"

namespace longreach {
namespace {

struct Resumed {
  std::int64_t tokens = 0;
  test::Logits logits;
};

// Ingests so many of the tokens, and takes the others as a question.
Resumed read_sharing(Engine& engine, std::span<const Token> tokens, std::size_t ingested) {
  Context context(engine);
  share_pages(context, {});
  Resumed reuse;
  while (std::cmp_less(context.size(), ingested)) reuse.tokens += context.read_chunk(tokens.first(ingested));
  const std::span<const Token> question = tokens.subspan(ingested);
  const std::int64_t skipped = extend_from_recent(context, question.first(question.size() - 1), {});
  reuse = {reuse.tokens + skipped, test::copy_of(context.extend(question.subspan(skipped)))};
  remember_tail(context);
  return reuse;
}

// How many tokens a second sequence reuses, if it has `common` of the first's. Its logits must not show it.
std::int64_t reused_of(const test::TinyModel& model, EngineOptions options, std::size_t common,
                       std::size_t ingested) {
  const std::vector<Token> first = test::random_tokens(common + 90);
  std::vector<Token> second = first;
  second.resize(common + 45);
  for (Token& token : std::span(second).subspan(common)) token = (token + 1) % 256;
  Engine plain(*model, options, 2048);
  const Resumed afresh = read_sharing(plain, second, ingested);
  options.recent_pages = 8;
  Engine engine(*model, options, 2048);
  read_sharing(engine, first, ingested);
  const Resumed reuse = read_sharing(engine, second, ingested);
  EXPECT_EQ(reuse.logits, afresh.logits) << common << " " << ingested;
  return reuse.tokens;
}

TEST(RecentPages, GiveTheBitsOfComputingInEachFormatAndOnRanks) {
  for (const auto family : {test::TinyFamily::kLlama, test::TinyFamily::kGemma}) {
    const test::TinyModel model({.layers = 2, .family = family});
    for (const auto& [kv, ranks] :
         {std::pair{KvFormat::kF16, 1}, {KvFormat::kInt8, 2}, {KvFormat::kInt4, 1}}) {
      EngineOptions options = model.options();
      options.attention.dense_until = 1024;
      options.kv = kv;
      options.ranks = ranks;
      for (const auto& [common, ingested] : {std::pair{37, 0}, {203, 0}, {750, 0}, {750, 701}, {750, 768}})
        EXPECT_EQ(reused_of(model, options, common, ingested), common);
    }
  }
}

TEST(RecentPages, GiveTheBitsOfComputingWithEachInstructionSet) {
  const test::TinyModel model({.layers = 2});
  EngineOptions options = model.options();
  for (const char* set : {"reference", "avx2"}) {
    options.instruction_set = set;
    EXPECT_EQ(reused_of(model, options, 333, 300), 333);
  }
}

// It samples from token 512 on, and is trained to 1,024.
TEST(RecentPages, LeaveOutTokensThatSelectBlocks) {
  const test::TinyModel model({.layers = 2});
  EXPECT_EQ(reused_of(model, model.options(), 700, 650), 512);
  EXPECT_EQ(reused_of(model, model.options(), 1200, 1100), 512 + 1100 - 1024);
  // The pages before are a question's, and so depend on how it was cut.
  EXPECT_EQ(reused_of(model, model.options(), 1200, 600), 512);
}

TEST(RecentPages, LeaveOutARecurrentModel) {
  const test::TinyModel model({.layers = 2, .family = test::TinyFamily::kHybrid});
  EXPECT_EQ(reused_of(model, model.options(), 100, 0), 0);
}

TEST(RecentPages, KeepOneThatHasServedThroughManyThatHaveNot) {
  executor::RecentPages pages(4, 1);
  const auto no_copy = [](std::int64_t, std::int64_t, std::int64_t) {};
  const std::vector<Token> tokens = test::random_tokens(50);
  for (const std::uint64_t key : {1, 2}) pages.remember({key}, tokens, no_copy);
  EXPECT_EQ(pages.recall({1}, tokens, 10, no_copy), 40);
  for (std::uint64_t key = 3; key < 20; ++key) pages.remember({key}, tokens, no_copy);
  EXPECT_EQ(pages.recall({1}, tokens, 0, no_copy), 50);
  EXPECT_EQ(pages.recall({2}, tokens, 0, no_copy), 0);
  EXPECT_EQ(pages.recall({19}, tokens, 0, no_copy), 50);
}

}  // namespace
}  // namespace longreach
