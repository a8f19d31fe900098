#include <gmock/gmock.h>

#include <random>
#include <ranges>

#include "tests/engine/conversation.h"
#include "tests/engine/store/fixture.h"
#include "tests/kernels/emulated_gpu.h"
#include "tests/support/damage.h"

// A model that is split among ranks, with synthetic weights.
namespace longreach::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Dealer, GivesEachUnitToOneRankAndEvensOutOverTheLayers) {
  std::mt19937 generator(3);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<std::int64_t> parts(1 + generator() % 9);
    for (std::int64_t& part : parts) part = 1 + generator() % (trial % 2 == 0 ? 1 : 8);
    const std::int64_t unit = 1 + generator() % 4;
    const std::int64_t total = 1 + generator() % 40;
    constexpr int kLayers = 50;
    std::vector<std::int64_t> ends(kLayers);
    for (int rank = 0; rank < std::ssize(parts); ++rank) {
      const models::Split split{parts, rank};
      models::Dealer dealer(split);
      std::int64_t units = 0;
      for (std::int64_t& end : ends) {
        const models::Slice slice = dealer.deal(total, unit);
        ASSERT_EQ(std::exchange(end, slice.end()), slice.first);
        ASSERT_TRUE(slice.first % unit == 0 || slice.count == 0);
        ASSERT_LE(slice.count, split.most(total, unit));
        units += kernels::ceil_div(slice.count, unit);
      }
      EXPECT_NEAR(units, 1.0 * kLayers * kernels::ceil_div(total, unit) * parts[rank] / split.sum(), 2);
    }
    EXPECT_THAT(ends, testing::Each(total));
  }
}

class Ranks : public testing::Test {
 protected:
  // Past every rule of attention.
  static constexpr std::size_t kLength = 1500;

  EngineOptions with_ranks(int count, DeviceKind device = DeviceKind::kCpu) const {
    EngineOptions split = options;
    split.ranks = count;
    split.device = device;
    if (device == DeviceKind::kCuda) split.threads.reset();
    return split;
  }

  Store store() const {
    return {options.store, [](std::string_view warning) { ADD_FAILURE() << warning; }};
  }

  // The largest segment, which is of the rank that has the most heads.
  std::filesystem::path largest_segment() const {
    const std::filesystem::directory_iterator folder(options.store / "segments");
    const std::vector<std::filesystem::directory_entry> files(begin(folder), end(folder));
    return std::ranges::max(files, {}, [](const auto& file) { return file.file_size(); });
  }

  // Nothing divides: three KV heads in three layers, three groups of columns and a bit, and 259 tokens.
  TinyModel model{TinyShape{.layers = 3, .heads = {6, 3, 32}, .mlp_width = 200, .words = {"odd"}}};
  EngineOptions options = model.options();
  std::vector<Token> tokens = random_tokens(kLength);
};

TEST_F(Ranks, MatchOneRankWithinRounding) {
  // With nothing to select, only rounding differs. Of twelve ranks, three have no head at all.
  options.attention.mode = AttentionMode::kDense;
  for (const auto& [weights, limit] : {std::pair{WeightFormat::kF32, 0.001}, {WeightFormat::kInt8, 0.06}}) {
    options.weights = weights;
    const Logits expected = converse(*model, options, 600).logits;
    for (const int count : {2, 3, 4, 12})
      EXPECT_LT(distance(expected, converse(*model, with_ranks(count), 600).logits), limit) << count;
    EngineOptions uneven = options;
    uneven.split = {1, 7};
    EXPECT_LT(distance(expected, converse(*model, uneven, 600).logits), limit);
  }
}

// Each of nine ranks has one KV head, of one layer.
TEST_F(Ranks, ReportEachHeadUnderItsOwnLayer) {
  options.weights = WeightFormat::kF32;
  options.attention.budget = 0;
  const auto measure = [&](int ranks) {
    Engine engine(*model, with_ranks(ranks), kLength + 8);
    Context context(engine);
    context.ingest(tokens);
    const std::span question = std::span(tokens).first(4);
    AttentionMass mass;
    const Context::Chunk chunk{&context, question, 0};
    Context::forward({&chunk, 1}, {}, &mass);
    std::vector<float> values =
        context.search_by({9, {{0, 1, 2}, {3, 4, 5}, {6, 7, 8}}}, question, std::vector<float>(4, 1));
    for (const HeadMass& head : mass.heads | std::views::join)
      values.push_back(static_cast<float>(head.near));
    return values;
  };
  options.attention.trained_length = 2 * kLength;
  EXPECT_THAT(measure(9), testing::Pointwise(testing::FloatNear(0.005F), measure(1)));
}

// Rounding flips a choice between two blocks that score alike, so the yardstick is what selecting is worth.
TEST_F(Ranks, SelectAndMeasureHeatAsOneRankDoes) {
  options.weights = WeightFormat::kF32;
  const Logits expected = Session(*model, options, tokens, false).answer();
  const double error = distance(expected, Session(*model, with_ranks(4), tokens, false).answer());
  options.attention.budget = 0;
  EXPECT_LT(error, 0.05 * distance(expected, Session(*model, options, tokens, false).answer()));
}

TEST_F(Ranks, EachBlockIsHeldOnceAndTiersChangeNoBit) {
  EngineOptions split = with_ranks(4);
  const Outcome resident = converse(*model, split, kLength);
  const auto alone = static_cast<double>(converse(*model, options, kLength).tiers.ram_bytes);
  EXPECT_NEAR(resident.tiers.ram_bytes, alone, alone / 4);  // Each rank's sketches are padded to a sector.
  split.cache_bytes = 0;
  split.threads = 8;
  const Outcome spilled = converse(*model, split, kLength);
  EXPECT_TRUE(spilled.logits == resident.logits);
  EXPECT_GT(spilled.tiers.disk_read_bytes, resident.tiers.ram_bytes);
}

TEST_F(Ranks, ARowGetsTheBitsThatItWouldGetAlone) {
  const std::vector<std::size_t> lengths = {3, 250, 800};
  EXPECT_TRUE(decode_each(*model, with_ranks(3), lengths, true) ==
              decode_each(*model, with_ranks(3), lengths, false));
}

TEST_F(Ranks, ShareOneStoredTextWhichNoOtherSplitMistakesForItsOwn) {
  for (const int count : {2, 12}) {
    const Logits expected = Session(*model, with_ranks(count), tokens).answer();
    const Session again(*model, with_ranks(count), tokens);
    EXPECT_EQ(again.cached, 1280);
    EXPECT_TRUE(again.answer() == expected);
  }
  options.split = {2, 1};
  EXPECT_EQ(Session(*model, options, tokens).cached, 0);
  const std::vector<StoredContext> stored = store().verify([](std::int64_t, std::int64_t) {});
  ASSERT_EQ(stored.size(), 3);
  store().remove(std::vector{stored[0].id, stored[1].id, stored[2].id});
  EXPECT_TRUE(std::filesystem::is_empty(options.store / "segments"));
}

TEST_F(Ranks, ComputeAgainWhatOneOfThemLacks) {
  const Logits expected = Session(*model, with_ranks(2), tokens).answer();
  std::filesystem::resize_file(largest_segment(), file_size(largest_segment()) - 1);
  const Session resumed(*model, with_ranks(2), tokens);
  EXPECT_EQ(resumed.cached, 1024);
  EXPECT_TRUE(resumed.answer() == expected);
}

TEST_F(Ranks, RepairDamageThatOnlyOneOfThemMeets) {
  const Logits expected = Session(*model, with_ranks(2), tokens).answer();
  // In a block of the last page, which is in the window.
  flip_bit(largest_segment(), static_cast<std::int64_t>(file_size(largest_segment())) - 5000);
  const Session session(*model, with_ranks(2), tokens);
  EXPECT_TRUE(session.answer() == expected);
  EXPECT_THAT(session.warnings, ElementsAre(HasSubstr("computed again")));
  EXPECT_EQ(store().verify([](std::int64_t, std::int64_t) {}).at(0).damaged_pages, 0);
}

TEST_F(Ranks, RepairAPageThatOneOfThemHasYetToFindDamaged) {
  const Logits expected = Session(*model, with_ranks(2), tokens).answer();
  // One rank meets the third page in its first layer. The other stops there at the fourth, and has its damage
  // to the third in its last layer.
  for (const auto& file : std::filesystem::directory_iterator(options.store / "segments")) {
    const auto slot = static_cast<std::int64_t>(file.file_size() / 5);
    const std::int64_t first_sketch = storage::kPageHeaderBytes + 200;
    if (file.path() == largest_segment()) {
      flip_bit(file, 2 * slot + first_sketch);
      continue;
    }
    flip_bit(file, 3 * slot + first_sketch);
    for (std::int64_t at = 3 * slot - slot / 3; at < 3 * slot; at += 1000) flip_bit(file, at);
  }
  EXPECT_TRUE(Session(*model, with_ranks(2), tokens).answer() == expected);
}

TEST_F(Ranks, StayUsableAfterACancelAndAWrongToken) {
  const Logits expected = Session(*model, with_ranks(3), tokens, false).answer();
  const Observer cancelling{.progress = [](const Progress& progress) {
    if (progress.done > 600) throw std::domain_error("cancelled");
  }};
  EXPECT_THROW(Engine(*model, with_ranks(3), 256, cancelling), std::domain_error);
  Engine engine(*model, with_ranks(3), kLength + 100);
  Context context(engine);
  EXPECT_THROW(context.catch_up(tokens, cancelling), std::domain_error);
  EXPECT_THAT([&] { context.extend(std::vector<Token>{259}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("outside")));
  context.catch_up(tokens);
  EXPECT_TRUE(Session::answer_on(context) == expected);
}

TEST_F(Ranks, OnEmulatedGpusMatchOneThroughAllTiers) {
  options.attention.mode = AttentionMode::kDense;
  use_emulated_gpu({.device_count = 4});
  const Logits expected = converse(*model, with_ranks(1, DeviceKind::kCuda), 600).logits;
  EXPECT_EQ(emulator::counts().all_reduces, 0);
  EngineOptions split = with_ranks(4, DeviceKind::kCuda);
  const Logits resident = converse(*model, split, 600).logits;
  EXPECT_LT(distance(expected, resident), 0.004);
  split.gpu.cache_tokens = 1000;
  split.kept_tokens = 600;
  for (int run = 0; run < 2; ++run) EXPECT_TRUE(converse(*model, split, 600).logits == resident);
}

TEST_F(Ranks, AGpuThatFailsEndsTheOthers) {
  use_emulated_gpu({.device_count = 3, .failing_launch = 45});
  Engine engine(*model, with_ranks(3, DeviceKind::kCuda), kLength);
  Context context(engine);
  EXPECT_THAT([&] { context.extend(tokens); },
              ThrowsMessage<kernels::DeviceError>(HasSubstr("an injected fault")));
  EXPECT_THAT(
      [&] {
        context.extend({tokens.data(), 1});
      },
      ThrowsMessage<kernels::RankError>(HasSubstr("Rank 2 failed")));
}

}  // namespace
}  // namespace longreach::test
