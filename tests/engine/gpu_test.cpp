#include <gmock/gmock.h>

#include <cmath>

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
  EXPECT_TRUE(converse(three_tiers(), {.failing_pin = 1}, 800).logits == converse(options_, {}, 800).logits);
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
  Engine engine(*damaged, options_, 256);
  EXPECT_THAT([&] { Context(engine).ingest(random_tokens(256)); },
              ThrowsMessage<std::runtime_error>(HasSubstr("not finite")));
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
