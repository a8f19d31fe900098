#include <sys/resource.h>

#include <csignal>
#include <deque>

#include "engine/executor/engine_impl.h"
#include "kernels/devices.h"
#include "memory/machine.h"
#include "memory/page_format.h"
#include "tests/engine/store/fixture.h"
#include "tests/support/damage.h"

namespace longreach::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;
using Reuse = StoreFixture;

TEST_F(Reuse, AReopenedContextComputesOnlyItsTailAndGivesTheSameBits) {
  const Logits expected = undisturbed();
  EXPECT_FALSE(std::filesystem::exists(options.store));
  {
    const Session first = start();
    EXPECT_EQ(first.cached, 0);
    EXPECT_TRUE(first.answer() == expected);
  }
  for (const std::optional<std::int64_t> cache : {std::optional<std::int64_t>(), {0}}) {
    options.cache_bytes = cache;
    options.threads = cache ? 1 : 3;
    const Session again = start();
    EXPECT_EQ(again.cached, kWhole);
    EXPECT_EQ(again.computed, 1);
    EXPECT_TRUE(again.answer() == expected);
    EXPECT_THAT(again.warnings, IsEmpty());
  }
}

TEST_F(Reuse, PagesAreReusedUpToTheFirstTokenThatDiffers) {
  start();
  std::ranges::copy(random_tokens(600, 8), std::back_inserter(tokens));
  EXPECT_EQ(start().cached, kWhole);
  EXPECT_TRUE(start().answer() == undisturbed());
  EXPECT_EQ(store().list().size(), 1);

  tokens[3 * 256 + 255] ^= 1;
  EXPECT_EQ(start().cached, 3 * 256);
  EXPECT_TRUE(start().answer() == undisturbed());
  EXPECT_EQ(store().list().size(), 2);
}

TEST_F(Reuse, ACancelledIngestKeepsEveryPageThatItFinished) {
  struct Cancelled {};
  options.disk_bytes = 3 << 20;  // Budget for one copy, so each try must give back what it reserved.
  Engine engine(*model, Session::with_kept(options, kWhole), 2000);
  for (const std::int64_t stop : {256, 1024, 1280}) {
    const Observer impatient{.progress = [&](const Progress& progress) {
      if (progress.done == stop) throw Cancelled();
    }};
    EXPECT_THROW(Context(engine).keep(tokens, {}, impatient), Cancelled);
    EXPECT_FALSE(store().list().at(0).in_use);
  }
  const Session resumed = start();
  EXPECT_EQ(resumed.cached, 1280);
  EXPECT_TRUE(resumed.answer() == undisturbed());
}

TEST_F(Reuse, NothingIsReusedAfterASettingChanges) {
  tokens.resize(600);
  start();
  std::vector<std::function<void(EngineOptions&)>> changes{
      [](EngineOptions& changed) { changed.weights = WeightFormat::kOriginal; },
      [](EngineOptions& changed) { changed.kv = KvFormat::kF16; },
      [](EngineOptions& changed) { changed.attention.mode = AttentionMode::kDense; },
      [](EngineOptions& changed) { changed.attention.sinks = 64; },
      [](EngineOptions& changed) { changed.attention.window = 512; },
      [](EngineOptions& changed) { changed.attention.budget = 160; },
      [](EngineOptions& changed) { changed.attention.dense_until = 256; },
      [](EngineOptions& changed) { changed.attention.trained_length = 768; }};
  if (kernels::usable_instruction_sets().size() > 1)
    changes.emplace_back([](EngineOptions& changed) { changed.instruction_set = "reference"; });
  for (std::size_t i = 0; i < changes.size(); ++i) {
    EngineOptions changed = options;
    changes[i](changed);
    EXPECT_EQ(Session(*model, changed, tokens).cached, 0) << i;
  }
  // Which is what `auto` came to.
  options.weights = WeightFormat::kInt8;
  options.kv = KvFormat::kInt8;
  EXPECT_EQ(start().cached, 512);
}

TEST_F(Reuse, NothingIsReusedAfterOneWeightOrTheConfigChanges) {
  tokens.resize(600);
  start();
  EXPECT_EQ(Session(*TinyModel(), options, tokens).cached, 512);
  for (const std::string tensor :
       {"model.layers.3.mlp.down_proj.weight", "model.layers.0.input_layernorm.weight"}) {
    const TinyModel nudged([&](const std::string& name, std::vector<float>& values) {
      if (name == tensor) values.back() = std::nextafter(values.back(), 9.0F);
    });
    EXPECT_EQ(Session(*nudged, options, tokens).cached, 0) << tensor;
  }
  for (const std::string key : {R"("rope_theta": 20000)", R"("rms_norm_eps": 0.001)",
                                R"("rope_scaling": {"rope_type": "linear", "factor": 2})"}) {
    const TinyModel same;
    const std::filesystem::path config = same.path() / "config.json";
    overwrite(config, static_cast<std::int64_t>(std::filesystem::file_size(config)) - 1, ", " + key + "}");
    EXPECT_EQ(Session(Model(same.path()), options, tokens).cached, 0) << key;
  }
}

// If this fails, pages have other bytes than those in users' stores. Raise kArithmeticVersion, and put the
// new version and digest here.
TEST_F(Reuse, TheVersionOfTheArithmeticFollowsTheBytesOfAPage) {
  const std::vector<std::string> sets = kernels::usable_instruction_sets();
  if (std::ranges::find(sets, "avx2") == sets.end()) GTEST_SKIP() << "the known page was made with AVX2";
  options.instruction_set = "avx2";
  std::mt19937 generator(2);  // Its output is the same everywhere, which no distribution's is.
  const TinyModel known([&](const std::string&, std::vector<float>& values) {
    for (float& value : values) value = static_cast<float>(generator() % 513) / 512 - 0.5F;
  });
  const auto digest_if_dense_until = [&](std::int64_t position) {
    options.attention.dense_until = position;
    options.store.replace_filename(std::to_string(position));
    const Session session(*known, options, tokens);
    const memory::PageLayout& layout = session.engine.impl().plan.ranks.front().layout;
    const std::int64_t slot = storage::kPageHeaderBytes + memory::page_disk_bytes(layout);

    // The checksums differ from store to store, so it is the blocks and the sketches that are hashed.
    const memory::PageFormat format(layout);
    const std::string page =
        read_bytes(only_segment(options.store), kPages * slot - format.bytes, format.bytes);
    storage::Hasher hasher;
    for (const memory::LayerFormat& layer : format.layers) {
      hasher.add(page.substr(layer.offset + layer.sketches_offset(), layer.sketches_bytes));
      hasher.add(page.substr(layer.item_offset(memory::kFirstBlockItem), layer.blocks * layer.block_bytes));
    }
    return hasher.digest().low;
  };
  EXPECT_EQ(kArithmeticVersion, 3);
  EXPECT_EQ(digest_if_dense_until(1024), 16010564831369569675U);
  EXPECT_EQ(digest_if_dense_until(512), 13363876965826245530U);  // Two pages are sampled.
}

TEST_F(Reuse, EightInterleavedTextsNeverMixInTinyTiers) {
  std::vector<std::vector<Token>> texts;
  std::vector<Logits> expected;
  for (std::uint32_t seed = 0; seed < 8; ++seed) {
    texts.push_back(random_tokens(1300));
    texts.back()[256 * (seed % 4) + seed] ^= 1;  // One token apart, so that they share prefixes too.
    expected.push_back(Session(*model, options, texts.back(), false).answer());
  }
  options.cache_bytes = 0;
  for (const bool restarted : {false, true}) {
    Engine engine(*model, Session::with_kept(options, 8 * 1300), 8 * 1400);
    std::deque<Context> contexts;
    for (const std::vector<Token>& text : texts)
      EXPECT_EQ(contexts.emplace_back(engine).keep(text, {}) == 1280, restarted);
    for (const std::size_t i : {3, 0, 7, 4, 1, 6, 2, 5, 3}) {
      EXPECT_TRUE(Session::answer_on(contexts[i]) == expected[i]) << i;
      EXPECT_FALSE(expected[i] == expected[(i + 4) % 8]);
    }
  }
}

TEST_F(Reuse, ATextThatCannotFitIsRefusedWithACapThatWorks) {
  options.disk_bytes = 1 << 20;
  EXPECT_THAT([&] { start(); },
              ThrowsMessage<memory::CapacityError>(AllOf(HasSubstr("--disk 3M"), HasSubstr("--no-store"))));
  EXPECT_FALSE(std::filesystem::exists(options.store));
  options.disk_bytes = 3 << 20;
  start();
  EXPECT_EQ(start().cached, kWhole);
}

TEST_F(Reuse, AWriteThatFailsMidwayIsAnErrorThatKeepsWhatWasDone) {
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  {
    Engine engine(*model, Session::with_kept(options, kWhole), 2000);
    const std::int64_t page_bytes = memory::page_disk_bytes(engine.impl().plan.ranks.front().layout);
    const Observer filling{.progress = [&](const Progress&) {
      const rlimit low{static_cast<rlim_t>(page_bytes / 4096 * 7 / 2 * 4096), before.rlim_max};
      setrlimit(RLIMIT_FSIZE, &low);
    }};
    EXPECT_THAT([&] { Context(engine).keep(tokens, {}, filling); },
                ThrowsMessage<storage::StoreError>(HasSubstr("cannot write to the store")));
  }
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  {
    // A later page may have been written too, to a file of its own, before the failure was reported.
    Engine engine(*model, Session::with_kept(options, kWhole), 2000);
    EXPECT_EQ(Context(engine).revise(tokens, Input(), {})->found_tokens, 3 * 256);
  }
  EXPECT_TRUE(start().answer() == undisturbed());
}

TEST_F(Reuse, ANanIsNeverKept) {
  const TinyModel damaged([](const std::string& name, std::vector<float>& values) {
    if (name == "model.layers.5.mlp.up_proj.weight") values[7] = NAN;
  });
  EXPECT_THROW(Session(*damaged, options, tokens), std::runtime_error);
  EXPECT_EQ(store().list().at(0).stored_pages, 0);
}

TEST_F(Reuse, TheResidentSizeStaysFlatInASoak) {
  options.cache_bytes = 0;
  options.disk_bytes = 6 << 20;
  Engine engine(*model, Session::with_kept(options, 512), 600);
  const auto read = [&](std::uint32_t first, std::uint32_t end) {
    for (std::uint32_t seed = first; seed < end; ++seed) Context(engine).keep(random_tokens(512, seed), {});
    return memory::resident_bytes();
  };
  const std::int64_t warm = read(0, 15);
  EXPECT_LT(read(15, 75) - warm, 3 << 20);
  EXPECT_LE(store().disk_bytes(), *options.disk_bytes);
}

}  // namespace
}  // namespace longreach::test
