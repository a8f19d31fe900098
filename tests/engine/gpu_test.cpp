#include <gmock/gmock.h>

#include <cmath>

#include "kernels/gpu_checks.h"
#include "tests/engine/conversation.h"
#include "tests/kernels/emulated_gpu.h"
#include "tests/support/damage.h"

// The engine on the emulated GPU, with synthetic weights.
namespace longreach {
namespace {

using test::distance;
using test::Logits;
using test::Outcome;
using test::random_tokens;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;
using testing::ThrowsMessage;

// Past every rule of attention. The question ends one page, and the answer is on the next.
constexpr std::size_t kLength = 1500;
constexpr std::int64_t kLayers = 3;

class OnGpu : public testing::Test {
 protected:
  OnGpu() {
    options_.device = DeviceKind::kCuda;
    options_.threads.reset();
  }

  // The GPU's pools hold little more than one layer pins.
  EngineOptions two_tiers() const {
    EngineOptions options = options_;
    options.gpu.cache_tokens = 400;
    return options;
  }

  EngineOptions three_tiers() const {
    EngineOptions options = two_tiers();
    options.cache_bytes = 0;
    return options;
  }

  Outcome converse(const EngineOptions& options, const emulator::Settings& card = {},
                   std::size_t length = kLength) const {
    test::use_emulated_gpu(card);
    return test::converse(*model_, options, length);
  }

  test::TinyModel model_{test::TinyShape{.layers = kLayers}};
  EngineOptions options_ = model_.options();
  std::vector<std::string> warnings_;
  Observer observer_{.warn = [this](std::string_view text) { warnings_.emplace_back(text); }};
};

TEST_F(OnGpu, ABatchAgreesWithinRounding) {
  test::use_emulated_gpu({});
  const std::vector<std::size_t> lengths = {3, 250, 800};
  EXPECT_LT(distance(test::decode_each(*model_, options_, lengths, false),
                     test::decode_each(*model_, two_tiers(), lengths, true)),
            0.02);
}

TEST_F(OnGpu, TiersNeverChangeAResult) {
  const Outcome resident = converse(options_);
  EXPECT_EQ(resident.tiers.uploaded_bytes + resident.tiers.ram_bytes + resident.tiers.disk_bytes, 0);

  const Outcome from_ram = converse(two_tiers(), {.seed = 2});
  EXPECT_TRUE(from_ram.logits == resident.logits);
  EXPECT_GT(from_ram.tiers.uploaded_bytes, 3 * resident.tiers.device_bytes);
  EXPECT_EQ(from_ram.tiers.disk_bytes, 0);

  const Outcome from_disk = converse(three_tiers(), {.seed = 3});
  EXPECT_TRUE(from_disk.logits == resident.logits);
  EXPECT_GT(from_disk.tiers.disk_read_bytes, resident.tiers.device_bytes);
  EXPECT_GT(from_disk.tiers.sketch_misses, 0);
}

TEST_F(OnGpu, UnpinnedRamChangesNoResult) {
  // The rings of the two streams take 8 MiB. The rest suffices for the staging buffers, which come first.
  EXPECT_TRUE(converse(three_tiers(), {.pinnable_bytes = (8 << 20) + (460 << 10)}, 800).logits ==
              converse(options_, {}, 800).logits);
  EXPECT_EQ(emulator::counts().pageable_copies, 0);
}

TEST_F(OnGpu, PoolsArePinnedOnlyOnceTheyAreUsed) {
  test::use_emulated_gpu();
  Engine engine(*model_, two_tiers(), 1 << 20);
  const std::int64_t idle = emulator::counts().pinned_bytes;
  EXPECT_GT(engine.tier_use().ram_capacity, 512 << 20);
  EXPECT_LT(idle, 16 << 20);
  Context(engine).ingest(random_tokens(256));
  EXPECT_GT(emulator::counts().pinned_bytes, idle);
  EXPECT_LT(emulator::counts().pinned_bytes, 512 << 20);
}

TEST_F(OnGpu, EveryKindOfKernelsGivesTheSameBitsInAllTiers) {
  const std::int64_t focus[] = {1030, 40, 300};  // The first lies in the tail.
  options_.kv = KvFormat::kInt8;
  for (const char* kernels : {"mma", "fused"}) {
    setenv("LONGREACH_GPU_KERNELS", kernels, 1);
    test::use_emulated_gpu();
    const Logits resident = test::converse(*model_, options_, 1100, focus).logits;
    EXPECT_GT(emulator::counts().graph_launches, 20);
    test::use_emulated_gpu({.seed = 2});
    EXPECT_TRUE(test::converse(*model_, three_tiers(), 1100, focus).logits == resident) << kernels;
  }
  unsetenv("LONGREACH_GPU_KERNELS");
}

// With a window of one page, later pages of a chunk find both their window and their sample in open pages.
TEST_F(OnGpu, APageGetsTheSameBitsInAChunkOfAnySize) {
  options_.kv = KvFormat::kInt8;
  std::vector<Logits> logits;
  std::vector<std::int64_t> products;
  for (const auto& [pages, options] :
       {std::pair{"1", options_}, {"2", options_}, {"8", options_}, {"8", three_tiers()}}) {
    setenv("LONGREACH_GPU_CHUNK_PAGES", pages, 1);
    test::use_emulated_gpu();
    Engine engine(*model_, options, 1400);
    EXPECT_EQ(engine.impl().plan.chunk_pages, std::min(5, std::stoi(pages)));
    Context context(engine);
    const std::int64_t before = emulator::counts().products;
    context.ingest(random_tokens(1300));
    products.push_back(emulator::counts().products - before);
    logits.push_back(test::copy_of(context.extend(random_tokens(3))));
  }
  unsetenv("LONGREACH_GPU_CHUNK_PAGES");
  EXPECT_THAT(logits, testing::Each(logits.front()));
  // The emulated cuBLAS rounds one of this model's shapes alike, and that then takes one call for all pages.
  EXPECT_LT(products[2], products[0]);
  EXPECT_GT(products[2], products[0] / 2);
}

// It becomes resident while a selection is alive, which the host made and the device then goes on with.
TEST_F(OnGpu, AReopenedContextBecomesResidentWithoutChangingABit) {
  // The question brings four of its ten pages, and the first two tokens of the answer the rest.
  constexpr std::size_t kLong = 2560;
  kernels::vet_kernels(*test::open_emulated_gpu(), {});  // Or its graphs would count in the first run.
  options_.kept_tokens = kLong;
  const Logits expected = converse(options_, {}, kLong).logits;
  const std::int64_t graph_launches = emulator::counts().graph_launches;
  EXPECT_TRUE(converse(options_, {.seed = 2}, kLong).logits == expected);
  EXPECT_GT(emulator::counts().graph_launches, 20);
  EXPECT_LT(emulator::counts().graph_launches, graph_launches);
}

TEST_F(OnGpu, AShortContextIsResidentInPoolsThatALongOneOverflows) {
  test::use_emulated_gpu();
  options_.gpu.cache_tokens = 1300;
  Engine engine(*model_, options_, 4000);
  const auto decodes_from_a_graph = [](Context& context) {
    const std::int64_t before = emulator::counts().graph_launches;
    for (const Token& token : random_tokens(4)) context.extend({&token, 1});
    return emulator::counts().graph_launches > before;
  };
  Context brief(engine);
  brief.ingest(random_tokens(300));
  EXPECT_TRUE(decodes_from_a_graph(brief));
  Context whole(engine);
  whole.ingest(random_tokens(1800));
  EXPECT_FALSE(decodes_from_a_graph(whole));
  EXPECT_TRUE(decodes_from_a_graph(brief));

  // While the two take turns, the short one stays pinned, and looks up no block.
  for (const Token& token : random_tokens(20)) {
    whole.extend({&token, 1});
    const TierUse before = engine.tier_use();
    brief.extend({&token, 1});
    ASSERT_EQ(engine.tier_use().gpu_hits + engine.tier_use().gpu_misses, before.gpu_hits + before.gpu_misses);
  }
}

// With the heads of Qwen2.5-7B and the default attention. Nothing is computed, so depth costs little.
TEST_F(OnGpu, AResidentTokenTakesEightLaunchesALayerAndOneWait) {
  const test::TinyModel wide({.layers = kLayers, .heads = {28, 4, 128}});
  options_.attention = {.trained_length = 32768};
  options_.batch = 40;
  options_.batch_tokens = 512;
  kernels::vet_kernels(*test::open_emulated_gpu(), {});  // While they still compute.
  for (const WeightFormat weights : {WeightFormat::kF16, WeightFormat::kInt4}) {
    options_.weights = weights;
    test::use_emulated_gpu({.computes = false});
    Engine engine(*wide, options_, 132000);
    Context base(engine);
    for (const std::int64_t depth : {0, 5000, 30000, 131072}) {
      base.ingest(random_tokens(depth - base.size()));
      for (const std::size_t batch : {1, 8, 16}) {
        std::vector<Context> contexts(batch, base);
        const emulator::Counts before = emulator::counts();
        constexpr std::int64_t kSteps = 6;
        for (std::int64_t step = 0; step < kSteps; ++step) test::step_greedily(contexts, step);
        const emulator::Counts after = emulator::counts();
        // The embedding, the output layer and its likeliest tokens take one each.
        EXPECT_LE(after.launches - before.launches, kSteps * (8 * kLayers + 3)) << depth << " x " << batch;
        EXPECT_EQ(after.products, before.products);
        EXPECT_EQ(after.host_waits - before.host_waits, kSteps);
        EXPECT_GT(after.graph_launches, before.graph_launches);
      }
    }
  }
}

TEST_F(OnGpu, AutoTakesFewerBitsBeforeItTakesTheCpu) {
  const test::TinyModel heavy({.layers = 2, .width = 512, .mlp_width = 4096});
  options_.device = DeviceKind::kAuto;
  test::use_emulated_gpu();
  const auto needs = [&](WeightFormat weights) {
    EngineOptions options = options_;
    options.weights = weights;
    return Engine(*heavy, options, 256).impl().plan.ranks[0].gpu.total();
  };
  options_.gpu.memory_bytes = needs(WeightFormat::kInt8) + (1 << 20);
  const Engine engine(*heavy, options_, 256);
  EXPECT_EQ(engine.describe(), "cuda:0 (Emulated GPU), int8 weights");
  EXPECT_THAT(engine.device_reason(), HasSubstr("f16 weights do not fit"));
}

TEST_F(OnGpu, AllThreeTiersMatchTheCpu) {
  // With nothing to select, only rounding differs.
  options_.attention.mode = AttentionMode::kDense;
  for (const auto& [weights, kv, limit] : {std::tuple{WeightFormat::kF16, KvFormat::kF16, 0.004},
                                           {WeightFormat::kInt8, KvFormat::kF16, 0.004},
                                           {WeightFormat::kInt4, KvFormat::kInt8, 0.02}}) {
    options_.weights = weights;
    options_.kv = kv;
    EngineOptions cpu = options_;
    cpu.device = DeviceKind::kCpu;
    cpu.instruction_set = "reference";  // The others round activations to 8 bits.
    const Outcome streamed = converse(three_tiers(), {}, 1010);
    EXPECT_LT(distance(converse(cpu, {}, 1010).logits, streamed.logits), limit);
    EXPECT_GT(streamed.tiers.disk_read_bytes, 0);
  }
}

// Rounding flips a choice between two blocks that score alike, so the yardstick is what selecting is worth.
TEST_F(OnGpu, SelectsAsTheCpuDoes) {
  options_.weights = WeightFormat::kF16;
  EngineOptions cpu = options_;
  cpu.device = DeviceKind::kCpu;
  const Logits expected = converse(cpu).logits;
  const double error = distance(expected, converse(three_tiers()).logits);
  cpu.attention.budget = 0;
  EXPECT_LT(error, 0.15 * distance(expected, converse(cpu).logits));
}

TEST_F(OnGpu, ABudgetThatCoversEverythingEqualsDenseAttention) {
  options_.attention = {.window = 256, .budget = 512, .dense_until = 0};
  const Logits sparse = converse(options_, {}, 800).logits;
  options_.attention.mode = AttentionMode::kDense;
  EXPECT_TRUE(sparse == converse(options_, {.seed = 2}, 800).logits);
}

TEST_F(OnGpu, EachEventWaitIsNeeded) {
  const Logits expected = converse(options_, {}, 1050).logits;
  for (const int stream : {test::kComputeStream, test::kCopyStream}) {
    try {
      EXPECT_FALSE(converse(two_tiers(), {.ignored_waits_stream = stream}, 1050).logits == expected)
          << stream;
    } catch (const std::runtime_error& error) {
      EXPECT_THAT(error.what(), HasSubstr("not finite"));  // It read a slot that was still poisoned.
    }
  }
}

TEST_F(OnGpu, DecodingWaitsOnceALayerAndCopiesOnceALayer) {
  test::use_emulated_gpu();
  options_.gpu.cache_tokens = 950;  // Every window and sketch, and few far blocks.
  Engine engine(*model_, options_, 3000);
  Context context(engine);
  context.ingest(random_tokens(2820));
  const std::vector<Token> tokens = random_tokens(16);
  context.extend({tokens.data(), 1});
  std::int64_t waits = 0;
  std::int64_t copies = 0;
  for (const Token& token : tokens) {
    const emulator::Counts before = emulator::counts();
    context.extend({&token, 1});
    const emulator::Counts after = emulator::counts();
    const auto copied = [](const emulator::Counts& counts) {
      const emulator::StreamCounts& stream = counts.streams[test::kCopyStream - 1];
      return stream.launches + stream.memcpys;
    };
    EXPECT_LE(after.host_waits - before.host_waits, kLayers + 1);  // And once for the logits.
    EXPECT_LE(copied(after) - copied(before), kLayers);
    EXPECT_EQ(after.peak_device_bytes, before.peak_device_bytes);
    waits += after.host_waits - before.host_waits;
    copies += copied(after) - copied(before);
  }
  EXPECT_EQ(waits, 16 + 16 / *engine.attention().selection_life * kLayers);
  EXPECT_GT(copies, kLayers);
  EXPECT_EQ(emulator::counts().products_without_workspace, 0);
}

TEST_F(OnGpu, AKeptContextReopensAndIsRepairedToTheBit) {
  options_.kept_tokens = 1050;
  const Logits expected = converse(options_, {}, 1050).logits;
  const std::int64_t computing = emulator::counts().products;

  const Outcome reopened = converse(options_, {.seed = 2}, 1050);
  EXPECT_TRUE(reopened.logits == expected);
  EXPECT_GT(reopened.tiers.uploaded_bytes, 0);
  const std::int64_t reopening = emulator::counts().products;
  EXPECT_LT(reopening, computing / 2);

  const std::filesystem::path segment = test::only_segment(options_.store);
  // In a block of the last page, which is in the window.
  test::flip_bit(segment, reopened.tiers.disk_bytes - 100);
  EXPECT_TRUE(converse(three_tiers(), {.seed = 3}, 1050).logits == expected);
  EXPECT_GT(emulator::counts().products, reopening);
}

TEST_F(OnGpu, AStateGivesTheSameBitsInAnyChunkAndTierAndAfterReopening) {
  for (const test::TinyFamily family : {test::TinyFamily::kHybrid, test::TinyFamily::kGemma}) {
    const test::TinyModel stateful({.layers = 3, .heads = {2, 1, 32}, .family = family});
    const auto logits_of = [&](EngineOptions options, std::int64_t kept) {
      options.store = stateful.path() / "store";
      options.kept_tokens = kept;
      test::use_emulated_gpu();
      return test::converse(*stateful, options, 740).logits;
    };
    const Logits expected = logits_of(options_, 740);
    EXPECT_GT(emulator::counts().graph_launches, 20);
    const std::int64_t computing = emulator::counts().products;
    EngineOptions cramped = three_tiers();
    cramped.gpu.cache_tokens = 18 * 64;
    EXPECT_TRUE(logits_of(cramped, 740) == expected);
    EXPECT_LT(emulator::counts().products, computing);
    setenv("LONGREACH_GPU_CHUNK_PAGES", "1", 1);
    EXPECT_TRUE(logits_of(options_, 0) == expected);
    unsetenv("LONGREACH_GPU_CHUNK_PAGES");
  }
}

TEST_F(OnGpu, ABatchKeepsTheStatesOfItsSequencesApart) {
  test::use_emulated_gpu();
  const std::vector<std::size_t> lengths = {3, 250};
  for (const test::TinyFamily family : {test::TinyFamily::kHybrid, test::TinyFamily::kGemma}) {
    const test::TinyModel stateful({.layers = 2, .family = family});
    EXPECT_LT(distance(test::decode_each(*stateful, options_, lengths, false),
                       test::decode_each(*stateful, options_, lengths, true)),
              0.02);
  }
}

TEST_F(OnGpu, HeatMatchesTheCpu) {
  options_.weights = WeightFormat::kF16;
  options_.attention.mode = AttentionMode::kDense;
  const auto heat_on = [&](DeviceKind kind) {
    test::use_emulated_gpu();
    EngineOptions options = two_tiers();
    options.device = kind;
    Engine engine(*model_, options, 800);
    Context context(engine);
    context.ingest(random_tokens(700));
    return context.search(random_tokens(9, 6), std::vector<float>{0, 1, 1, 1, 1, 1, 1, 2, 2});
  };
  EXPECT_LT(distance(heat_on(DeviceKind::kCpu), heat_on(DeviceKind::kCuda)), 0.01);
}

TEST_F(OnGpu, ANanIsAnErrorAndIsNeverStored) {
  const test::TinyModel damaged({.layers = 2}, [](const std::string& name, std::vector<float>& values) {
    if (name == "model.layers.0.mlp.up_proj.weight") values[7] = NAN;
  });
  test::use_emulated_gpu();
  options_.kept_tokens = 512;
  Engine engine(*damaged, options_, 512);
  for (const std::size_t length : {256, 512}) {
    const std::vector<Token> tokens = random_tokens(length);
    EXPECT_THAT([&] { Context(engine).keep(tokens, {}); },
                ThrowsMessage<std::runtime_error>(HasSubstr("not finite")));
    EXPECT_EQ(Context(engine).revise(tokens, Input(), {})->found_tokens, 0);
  }
  EXPECT_THAT([&] { Context(engine).extend(random_tokens(1)); },
              ThrowsMessage<std::runtime_error>(HasSubstr("not finite")));
  EXPECT_EQ(engine.tier_use().gpu_bytes, 0);
}

TEST_F(OnGpu, AutoTakesAGpuWithRoom) {
  options_.device = DeviceKind::kAuto;
  test::use_emulated_gpu();
  EXPECT_EQ(Engine(*model_, options_, 256, observer_).describe(), "cuda:0 (Emulated GPU), f16 weights");
  test::use_emulated_gpu({.device_count = 0});
  EXPECT_THAT(Engine(*model_, options_, 256, observer_).describe(), StartsWith("cpu"));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(OnGpu, AutoSaysWhyItPassesOverAGpu) {
  options_.device = DeviceKind::kAuto;
  test::use_emulated_gpu({.memory_bytes = 512 << 20});
  EXPECT_EQ(Engine(*model_, options_, 256, observer_).device_reason(), "the GPU is too small");
  test::use_emulated_gpu({.major = 7, .minor = 0});
  EXPECT_THAT(Engine(*model_, options_, 256, observer_).describe(), StartsWith("cpu"));
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("only 512M is free"), HasSubstr("CUDA 12 toolkit")));
}

TEST_F(OnGpu, WhoAsksForTheGpuNeverGetsTheCpu) {
  test::use_emulated_gpu({.driver_version = 0});
  EXPECT_THAT([&] { Engine(*model_, options_, 256); },
              ThrowsMessage<kernels::DeviceError>(HasSubstr("no NVIDIA driver")));
  test::use_emulated_gpu();
  options_.gpu.indices = {1};
  EXPECT_THAT([&] { Engine(*model_, options_, 256); },
              ThrowsMessage<kernels::DeviceError>(HasSubstr("no GPU 1")));
  options_.device = DeviceKind::kAuto;
  options_.gpu = {.memory_bytes = 1 << 20};
  EXPECT_THAT([&] { Engine(*model_, options_, 256); },
              ThrowsMessage<memory::CapacityError>(HasSubstr("Use --gpu-memory")));
}

}  // namespace
}  // namespace longreach
