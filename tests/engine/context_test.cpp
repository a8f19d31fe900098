#include <gmock/gmock.h>

#include <algorithm>

#include "kernels/devices.h"
#include "tests/engine/conversation.h"

namespace longreach {
namespace {

using test::converse;
using test::copy_of;
using test::Logits;
using test::Outcome;
using test::random_tokens;
using test::TinyModel;
using testing::HasSubstr;
using testing::ThrowsMessage;

EngineOptions with_tiny_caches(EngineOptions options) {
  options.cache_bytes = 0;
  return options;
}

class OnEachDevice : public testing::TestWithParam<std::string> {
 protected:
  OnEachDevice() { options_.instruction_set = GetParam(); }

  TinyModel model_;
  EngineOptions options_ = model_.options();
};

// The question and the answer each cross into a new page at one of these lengths.
TEST_P(OnEachDevice, TiersNeverChangeAResult) {
  for (const AttentionMode mode : {AttentionMode::kSparse, AttentionMode::kDense}) {
    options_.attention.mode = mode;
    const std::size_t length = mode == AttentionMode::kSparse ? 2000 : 1010;
    const Outcome resident = converse(*model_, options_, length);
    const Outcome spilled = converse(*model_, with_tiny_caches(options_), length);
    EXPECT_TRUE(resident.logits == spilled.logits);
    EXPECT_EQ(resident.tiers.disk_read_bytes, 0);
    EXPECT_GT(spilled.tiers.misses, 9 * spilled.tiers.hits);
    EXPECT_EQ(spilled.tiers.sketch_misses > 0, mode == AttentionMode::kSparse);
  }
}

TEST_P(OnEachDevice, ABudgetThatCoversEverythingEqualsDenseAttention) {
  options_.attention = {.window = 256, .budget = 2048, .dense_until = 0, .trained_length = 2048};
  const Outcome sparse = converse(*model_, with_tiny_caches(options_), 1500);
  options_.attention.mode = AttentionMode::kDense;
  options_.attention.budget = 0;  // Which also cuts the stream of blocks in other places.
  EXPECT_TRUE(sparse.logits == converse(*model_, options_, 1500).logits);
  EXPECT_GT(sparse.tiers.misses, 4 * sparse.tiers.hits);
}

// They are short, selecting and folded, and two of them cross into a new page.
TEST_P(OnEachDevice, ContextsThatDecodeTogetherGetTheBitsThatTheyGetAlone) {
  const std::vector<std::size_t> lengths = {3, 250, 700, 1530, 2000, 40, 1};
  EXPECT_TRUE(test::decode_each(*model_, with_tiny_caches(options_), lengths, true) ==
              test::decode_each(*model_, options_, lengths, false));
}

// The reference takes thirty times as long, so it runs only where it is all that there is.
std::vector<std::string> fast_instruction_sets() {
  std::vector<std::string> sets = kernels::usable_instruction_sets();
  if (sets.size() > 1) std::erase(sets, "reference");
  return sets;
}

INSTANTIATE_TEST_SUITE_P(Invariants, OnEachDevice, testing::ValuesIn(fast_instruction_sets()),
                         [](const auto& device) {
                           std::string name = device.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

class ContextTest : public testing::Test {
 protected:
  TinyModel model_;
  EngineOptions options_ = model_.options();
};

TEST_F(ContextTest, EachFormatOfBlocksComesBackFromTheDiskAndTakesItsRoom) {
  std::vector<Outcome> outcomes;
  options_.weights = WeightFormat::kOriginal;
  options_.attention.mode = AttentionMode::kDense;
  for (const KvFormat format : {KvFormat::kF16, KvFormat::kInt8, KvFormat::kInt4}) {
    options_.kv = format;
    outcomes.push_back(converse(*model_, with_tiny_caches(options_), 1010));
    EXPECT_TRUE(outcomes.back().logits == converse(*model_, options_, 1010).logits);
  }
  // AVX-512 rounds the queries and the probabilities to 8 bits too.
  EXPECT_LT(test::distance(outcomes[0].logits, outcomes[1].logits), 0.08);
  // Its steps are 17 times as large.
  EXPECT_LT(test::distance(outcomes[0].logits, outcomes[2].logits),
            20 * test::distance(outcomes[0].logits, outcomes[1].logits));
  EXPECT_LT(outcomes[1].tiers.disk_bytes, 0.8 * outcomes[0].tiers.disk_bytes);
  EXPECT_LT(outcomes[2].tiers.disk_bytes, 0.8 * outcomes[1].tiers.disk_bytes);
}

TEST_F(ContextTest, NoCacheSizeOrThreadCountChangesAResult) {
  const Logits expected = converse(*model_, options_, 3000).logits;
  std::mt19937 generator(3);
  for (int trial = 0; trial < 6; ++trial) {
    options_.threads = 1 + trial;
    options_.cache_bytes = generator() % (8 << 20);
    EXPECT_TRUE(converse(*model_, options_, 3000).logits == expected) << *options_.cache_bytes;
  }
}

TEST_F(ContextTest, SelectingMoreBlocksComesCloserToDenseAttention) {
  options_.attention = {
      .mode = AttentionMode::kDense, .window = 256, .dense_until = 0, .trained_length = 2048};
  const Logits dense = converse(*model_, options_, 1500).logits;
  options_.attention.mode = AttentionMode::kSparse;
  double previous = INFINITY;
  for (const std::int64_t budget : {0, 256, 768, 1216}) {
    options_.attention.budget = budget;
    const Logits sparse = converse(*model_, options_, 1500).logits;
    double error = 0;
    for (std::size_t i = 0; i < dense.size(); ++i) error += std::abs(dense[i] - sparse[i]);
    EXPECT_LT(error, previous) << budget;
    EXPECT_GT(error, 0) << budget;
    previous = error;
  }
}

TEST_F(ContextTest, AFocusCountsOnlyWhereBlocksAreSelected) {
  const std::vector<std::int64_t> places{300, 700};
  const auto changes = [&](std::size_t length) {
    return converse(*model_, options_, length, places).logits != converse(*model_, options_, length).logits;
  };
  EXPECT_TRUE(changes(1500));
  EXPECT_TRUE(changes(900));
  options_.attention.budget = 2048;
  EXPECT_FALSE(changes(1500));
  EXPECT_THROW(changes(700), std::invalid_argument);
}

TEST_F(ContextTest, TiersChangeNeitherAFocusNorAnExactSelection) {
  options_.attention.budget = 320;
  options_.attention.selection = Selection::kExact;
  const std::vector<std::int64_t> places{1529, 1400, 0, 700};  // The first is in an unfinished block.
  EXPECT_TRUE(converse(*model_, options_, 1530, places).logits ==
              converse(*model_, with_tiny_caches(options_), 1530, places).logits);
}

TEST_F(ContextTest, ASelectionServesAsManyTokensAsItsLife) {
  options_.attention.dense_until = 1024;  // So that ingest selects nothing.
  const auto scans = [&](std::int64_t life) {
    options_.attention.selection_life = life;
    return converse(*model_, with_tiny_caches(options_), 1800).tiers.sketch_misses;
  };
  // The question selects once, and then come 30 tokens.
  const auto each = static_cast<double>(scans(1)) / 31;
  EXPECT_NEAR(static_cast<double>(scans(10)) / each, 4, 0.3);
  EXPECT_THROW(scans(0), std::invalid_argument);
}

TEST_F(ContextTest, ADenseResultDoesNotDependOnHowTokensAreBatched) {
  options_.attention.mode = AttentionMode::kDense;
  const std::vector<Token> tokens = random_tokens(1100);
  Engine engine(*model_, options_, 2 * std::ssize(tokens));
  const Logits together = copy_of(Context(engine).extend(tokens));
  Context stepwise(engine);
  Logits last;
  for (const Token& token : tokens) last = copy_of(stepwise.extend({&token, 1}));
  EXPECT_EQ(together, last);
}

TEST_F(ContextTest, HeatIsTheSumOfEachHeadsHeatOnAnyRanks) {
  const auto heat = [&](int ranks, const HeadGroups& groups) {
    options_.ranks = ranks;
    Engine engine(*model_, options_, 200);
    Context base(engine);
    base.ingest(random_tokens(90));
    return base.search_by(groups, random_tokens(4), std::vector<float>(4, 1));
  };
  HeadGroups first_and_others{2};
  for (const models::LayerConfig& layer : (*model_).impl().config.layers)
    first_and_others.of.emplace_back(layer.attention.heads.kv_heads, 1).front() = 0;
  const std::vector<float> all = heat(1, {});
  const std::vector<float> apart = heat(1, first_and_others);
  for (std::size_t block = 0; block < all.size(); ++block)
    EXPECT_NEAR(all[block], apart[2 * block] + apart[2 * block + 1], 1e-4);
  EXPECT_THAT(heat(2, first_and_others), testing::Pointwise(testing::FloatNear(0.02F * all[0]), apart));
  EXPECT_THROW(heat(1, {1, first_and_others.of}), std::invalid_argument);
}

TEST_F(ContextTest, HeatIsTheWeightedSumOfEachTokensHeat) {
  Engine engine(*model_, options_, 2000);
  Context base(engine);
  base.ingest(random_tokens(1534));
  const auto heat = [&](const std::vector<float>& weights) {
    return Context(base).search(random_tokens(4), weights);
  };
  const std::vector<float> all = heat({2, 2, 2, -1});
  const std::vector<float> early = heat({1, 1, 1, 0});
  const std::vector<float> late = heat({0, 0, 0, 1});
  for (std::size_t block = 0; block < all.size(); ++block)
    EXPECT_NEAR(all[block], 2 * early[block] - late[block], 1e-4);
  EXPECT_GT(early[0], 0);
  EXPECT_NE(early, late);
}

TEST_F(ContextTest, IngestBeyondTheTrainedLengthReadsNoFarBlock) {
  options_.cache_bytes = 8 << 20;
  options_.kv = KvFormat::kF16;
  Engine engine(*model_, options_, 8192);
  Context context(engine);
  context.ingest(random_tokens(8192));
  EXPECT_GT(engine.tier_use().disk_bytes, engine.tier_use().ram_capacity);
  EXPECT_EQ(engine.tier_use().disk_read_bytes, 0);
}

TEST_F(ContextTest, CopiesGrowApartAndGiveTheirPagesBack) {
  Engine engine(*model_, with_tiny_caches(options_), 2200);
  Context base(engine);
  base.ingest(random_tokens(1500));
  const std::int64_t disk = engine.tier_use().disk_bytes;
  const Logits first = copy_of(Context(base).extend(random_tokens(300, 1)));
  for (std::uint32_t seed = 2; seed < 12; ++seed)
    EXPECT_NE(copy_of(Context(base).extend(random_tokens(300, seed))), first);
  EXPECT_EQ(engine.tier_use().disk_bytes, disk);
  EXPECT_EQ(copy_of(base.extend(random_tokens(300, 1))), first);
}

TEST_F(ContextTest, CancelledIngestGoesOnToTheSameResult) {
  const std::vector<Token> tokens = random_tokens(2000);
  const std::vector<Token> question = random_tokens(9);
  Engine engine(*model_, options_, 4100);
  Context whole(engine);
  whole.ingest(tokens);
  const Logits expected = copy_of(whole.extend(question));

  struct Cancelled {};
  Context resumed(engine);
  const Observer impatient{.progress = [](const Progress& progress) {
    if (progress.done > 1000) throw Cancelled();
  }};
  EXPECT_THROW(resumed.ingest(tokens, impatient), Cancelled);
  EXPECT_EQ(resumed.size(), 1024);
  resumed.ingest(std::span(tokens).subspan(resumed.size()));
  EXPECT_EQ(copy_of(resumed.extend(question)), expected);
}

TEST_F(ContextTest, ANanIsAnErrorAndIsNeverStored) {
  const TinyModel damaged([](const std::string& name, std::vector<float>& values) {
    if (name == "model.layers.0.mlp.up_proj.weight") values[7] = NAN;
  });
  for (const WeightFormat format : {WeightFormat::kInt8, WeightFormat::kOriginal}) {
    options_.weights = format;
    Engine engine(*damaged, options_, 256);
    Context context(engine);
    EXPECT_THAT([&] { context.ingest(random_tokens(256)); },
                ThrowsMessage<std::runtime_error>(HasSubstr("not finite")));
    EXPECT_EQ(context.size(), 0);
    EXPECT_EQ(engine.tier_use().ram_bytes, 0);
  }
}

TEST_F(ContextTest, AKeyBeyondFloat16InTheLastLayerIsNeverStored) {
  const TinyModel damaged([](const std::string& name, std::vector<float>& values) {
    if (name == "model.layers.7.self_attn.k_proj.weight") values[7] = 1e9;
  });
  Engine engine(*damaged, options_, 256);
  EXPECT_THAT([&] { Context(engine).ingest(random_tokens(256)); },
              ThrowsMessage<std::runtime_error>(HasSubstr("not finite")));
}

TEST_F(ContextTest, ABatchIsOfDistinctContextsAndNoLargerThanPlanned) {
  options_.batch = 2;
  Engine engine(*model_, options_, 100);
  Context a(engine);
  Context b(engine);
  Context c(engine);
  using Moves = std::vector<Context::Move>;
  EXPECT_THROW(Context::extend_together(Moves{{&a}, {&a}}), std::invalid_argument);
  EXPECT_THROW(Context::extend_together(Moves{{&a}, {&b}, {&c}}), std::invalid_argument);
  EXPECT_EQ(a.size(), 0);
}

TEST_F(ContextTest, EachChunkOfARaggedBatchGetsTheBitsThatItGetsAlone) {
  options_.batch = 3;
  Engine engine(*model_, options_, 4000);
  std::list<Context> contexts;
  std::vector<Context::Chunk> chunks;
  const std::vector<Token> tokens = random_tokens(100);
  Logits alone;
  Logits together;
  const auto keep_in = [](Logits& all) {
    return [&all](std::span<const float> logits) { std::ranges::copy(logits, std::back_inserter(all)); };
  };
  for (const auto& [length, count, scored] : {std::tuple{1500, 36, 5}, {0, 100, 0}, {700, 1, 1}}) {
    Context& context = contexts.emplace_back(engine);
    context.ingest(random_tokens(length, length));
    const Context::Chunk chunk{&context, std::span(tokens).first(count), scored, keep_in(alone)};
    Context::forward({&chunk, 1});
    chunks.push_back({&context, chunk.tokens, scored, keep_in(together)});
  }
  Context::forward(chunks);
  EXPECT_EQ(std::ssize(together), 6 * TinyModel::kVocabulary);
  EXPECT_TRUE(together == alone);
  chunks[0].tokens = std::span(tokens).first(37);  // One past the end of its page.
  EXPECT_THROW(Context::forward(chunks), std::invalid_argument);
}

TEST_F(ContextTest, TokensThatAreNotCommittedLeaveNoTrace) {
  Engine engine(*model_, options_, 1000);
  const std::vector<Token> text = random_tokens(300);
  std::vector<Token> draft(text.begin() + 250, text.begin() + 256);
  for (const std::int64_t accepted : {6, 2, 0}) {
    std::fill(draft.begin() + accepted, draft.end(), 7);
    Context plain(engine);
    plain.ingest(std::span(text).first(250));
    Context drafted(plain);
    const Context::Chunk chunk{&drafted, draft, 0};
    Context::forward({&chunk, 1});
    EXPECT_EQ(drafted.size(), 250);
    EXPECT_THROW(drafted.commit(7), std::invalid_argument);
    drafted.commit(accepted);
    EXPECT_THROW(drafted.commit(1), std::invalid_argument);
    const Logits expected = copy_of(plain.extend(std::span(text).subspan(250)));
    EXPECT_TRUE(copy_of(drafted.extend(std::span(text).subspan(250 + accepted))) == expected) << accepted;
  }
}

TEST_F(ContextTest, RefusesWhatItCannotHold) {
  Engine engine(*model_, options_, 100);
  Context context(engine);
  EXPECT_THROW(context.ingest(random_tokens(5000)), memory::CapacityError);
  EXPECT_THAT([&] { context.extend(std::vector<Token>{258}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("vocabulary")));
  EXPECT_EQ(context.size(), 0);
}

}  // namespace
}  // namespace longreach
