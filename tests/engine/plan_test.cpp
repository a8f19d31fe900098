#include "engine/plan/plan.h"

#include <gmock/gmock.h>

#include <random>
#include <sstream>

#include "kernels/cuda/footprint.h"
#include "kernels/devices.h"
#include "tests/engine/conversation.h"
#include "tests/kernels/emulated_gpu.h"

namespace longreach {
namespace {

using testing::HasSubstr;

constexpr std::int64_t kMiB = 1 << 20;
constexpr std::int64_t kGiB = 1 << 30;

models::DecoderConfig shape(std::int64_t layers, kernels::HeadShape heads, std::int64_t mlp_width,
                            std::int64_t trained_length) {
  return {.vocabulary = 49152,
          .hidden_size = heads.query_width(),
          .trained_length = trained_length,
          .layers = std::vector(layers, models::LayerConfig{{heads}, {mlp_width}})};
}

std::int64_t size_in(const std::string& text) {
  return static_cast<std::int64_t>(std::stod(text) * static_cast<double>(text.back() == 'G' ? kGiB : kMiB));
}

// The ways out that a refusal names. None, if it names no option.
std::vector<std::string> remedies_in(const std::string& refusal) {
  constexpr std::string_view kStart = "\nUse ";
  constexpr std::string_view kOr = ", or ";
  const std::size_t start = refusal.find(kStart);
  if (start == std::string::npos) return {};
  std::vector<std::string> remedies;
  for (std::size_t begin = start + kStart.size(); begin < refusal.size();) {
    const std::size_t end = std::min(refusal.find(kOr, begin), refusal.size() - 1);
    remedies.push_back(refusal.substr(begin, end - begin));
    begin = end + kOr.size();
  }
  return remedies;
}

// The options, after a user has added a remedy to the command line.
EngineOptions follow(const std::string& remedy, EngineOptions options) {
  std::istringstream words(remedy);
  for (std::string flag, value; words >> flag && flag.starts_with("--");) {
    if (flag == "--no-store") {
      options.kept_tokens = 0;
      continue;
    }
    words >> value;
    if (flag == "--ram") {
      options.ram_bytes = size_in(value);
    } else if (flag == "--disk") {
      options.disk_bytes = size_in(value);
    } else if (flag == "--gpu-memory") {
      options.gpu.memory_bytes = size_in(value);
    } else if (flag == "--gpu-memory-utilization") {
      options.gpu.total_share = std::stod(value);
    } else if (flag == "--cache-max-entry-count" && std::stod(value) < 1) {
      options.gpu.cache_share = std::stod(value);
    } else if (flag == "--cache-max-entry-count") {
      options.gpu.cache_tokens = std::stoll(value) * 64;
    } else if (flag == "--weights") {
      options.weights = value == "int8" ? WeightFormat::kInt8 : WeightFormat::kInt4;
    } else {
      EXPECT_EQ(flag + value, "--devicecpu");
      options.device = DeviceKind::kCpu;
    }
  }
  return options;
}

class Planner : public testing::Test {
 protected:
  std::int64_t up_to(std::int64_t most) { return 1 + static_cast<std::int64_t>(generator_() % most); }
  bool one_in(int count) { return up_to(count) == 1; }
  double share() { return static_cast<double>(up_to(999)) / 1000; }

  GpuOptions random_gpu_options(std::int64_t card_bytes, std::int64_t tokens) {
    GpuOptions gpu;
    if (one_in(4)) gpu.memory_bytes = up_to(card_bytes);
    if (one_in(4)) gpu.total_share = share();
    if (one_in(4)) {
      gpu.cache_share = share() * share();
    } else if (one_in(3)) {
      gpu.cache_tokens = up_to(tokens / 64) * 64;
    }
    return gpu;
  }

  Job on_cpu(std::int64_t tokens) const {
    return {&small_,        kernels::DType::kBF16,
            {.threads = 1}, tokens,
            cpu_.get(),     {50 * kMiB, 64 * kGiB, 1024 * kGiB}};
  }

  Job on_gpu(std::int64_t tokens, std::int64_t total_bytes, std::int64_t free_bytes) const {
    Job job = on_cpu(tokens);
    job.config = &large_;
    job.device = &gpu_;
    job.machine.cards = {{"", total_bytes, free_bytes}};
    return job;
  }

  std::mt19937_64 generator_{11};
  const models::DecoderConfig small_ = shape(32, {15, 5, 64}, 2560, 8192);
  const models::DecoderConfig large_ = shape(32, {32, 32, 128}, 11008, 32768);
  const std::unique_ptr<kernels::Device> cpu_ = kernels::open_cpu("auto", 1);
  const kernels::cuda::CudaFootprint<> gpu_;
};

TEST_F(Planner, TouchesNoDiskWhenEverythingFits) {
  const memory::TierSizes tiers = make_plan(on_cpu(1198 * 256)).ranks[0].tiers;
  EXPECT_EQ(tiers.block_slots, 1200 * 1280);
  EXPECT_EQ(tiers.sketch_slots, 1200 * 32);
  EXPECT_EQ(tiers.disk_bytes(), 0);
}

TEST_F(Planner, CountsRecentPagesAndHasFewerWhereRamIsShort) {
  Job job = on_cpu(4096);
  const Plan without = make_plan(job);
  job.options.recent_pages = 8;
  constexpr std::int64_t kPageBytes = 10 * kMiB;  // 256 tokens of 32 layers, 5 heads and twice 64 halves.
  EXPECT_EQ(make_plan(job).ram.total(), without.ram.total() + 8 * kPageBytes);
  job.options.ram_bytes = without.ram.total() + 3 * kPageBytes;
  EXPECT_EQ(make_plan(job).recent_pages, 2);
  job.options.batch = 4;
  job.options.ram_bytes = without.ram.total();
  const Plan tight = make_plan(job);
  EXPECT_TRUE(tight.fits());
  EXPECT_GE(tight.recent_pages, tight.batch / 2);

  Job card = on_gpu(4096, 80 * kGiB, 80 * kGiB);
  card.options.recent_pages = 8;
  EXPECT_EQ(make_plan(card).recent_pages, 0);
}

TEST_F(Planner, TakesATenthOfTheDiskAndMoreOnlyForATextThatNeedsIt) {
  Job job = on_cpu(1 << 20);
  job.options.kept_tokens = job.tokens;
  job.machine.free_disk_bytes = 100 * kGiB;
  const Plan plan = make_plan(job);
  EXPECT_EQ(plan.store.target, 10 * kGiB);
  EXPECT_GT(plan.disk_bytes, 20 * kGiB);
  EXPECT_TRUE(plan.fits());
}

TEST_F(Planner, SpillsToRamBesideAFullDiskThatMayHaveTheText) {
  Job job = on_cpu(260 << 10);
  job.options.kept_tokens = 256 << 10;
  job.options.ram_bytes = 2 * kGiB;
  const Plan roomy = make_plan(job);
  job.machine.free_disk_bytes = 0;
  EXPECT_FALSE(make_plan(job).fits());
  job.machine.store_bytes = 1024 * roomy.kept_page_bytes();
  const Plan full = make_plan(job);
  EXPECT_TRUE(full.fits());
  EXPECT_EQ(full.store.spill, 0);
  // Its smaller pools have smaller indices.
  EXPECT_GT(full.ram.workspace - roomy.ram.workspace, roomy.store.spill * 9 / 10);
}

TEST_F(Planner, LetsSketchesPassThroughForOneSearchOfALongKeptText) {
  const auto sketch_slots = [&](std::int64_t pages, std::int64_t kept_pages) {
    Job job = on_cpu(pages * 256);
    job.options.kept_tokens = kept_pages * 256;
    job.options.one_search = true;
    return make_plan(job).ranks[0].tiers.sketch_slots;
  };
  // Those of the trained length stay, as ingest may scan them for every page.
  EXPECT_THAT(sketch_slots(1198, 1190), testing::AllOf(testing::Gt(32 * 32), testing::Lt(100 * 32)));
  EXPECT_EQ(sketch_slots(48, 40), 50 * 32);
  EXPECT_EQ(sketch_slots(1198, 0), 1200 * 32);
}

TEST_F(Planner, ShrinksTheBatchBeforeItRefuses) {
  Job job = on_cpu(4096);
  job.options.batch = 64;
  job.options.batch_tokens = 1024;
  EXPECT_EQ(make_plan(job).batch, 64);
  job.options.ram_bytes = kGiB;
  const Plan plan = make_plan(job);
  EXPECT_TRUE(plan.fits());
  EXPECT_GT(plan.batch, 1);
  EXPECT_LT(plan.batch, 64);
}

TEST_F(Planner, KeepsAllSketchesBeforeMoreBlocks) {
  Job job = on_cpu(1198 * 256);
  job.options.ram_bytes = 2 * kGiB;
  const Plan roomy = make_plan(job);
  EXPECT_EQ(roomy.ranks[0].tiers.sketch_slots, 1200 * 32);
  EXPECT_GT(roomy.ranks[0].tiers.block_slots, 50000);
  job.options.ram_bytes = kGiB;
  const Plan tight = make_plan(job);
  EXPECT_LT(tight.ranks[0].tiers.sketch_slots, 1200 * 32);
  EXPECT_LT(tight.ranks[0].tiers.block_slots, tight.ranks[0].working_blocks + 300);
}

TEST_F(Planner, DoesNotSuggestACapThatTheMachineCannotGive) {
  Job job = on_cpu(1000);
  job.machine.free_ram_bytes = 250 * kMiB;
  EXPECT_THAT(refusal_of(job),
              testing::ContainsRegex("only 300M is free, which is [0-9]+M short.\nFree some memory"));
}

TEST_F(Planner, AGpuThatHoldsEverythingTakesLittleRamAndNoDisk) {
  const Plan plan = make_plan(on_gpu(32 << 10, 80 * kGiB, 80 * kGiB));
  EXPECT_TRUE(plan.ranks[0].tiers.device.hold_all);
  EXPECT_LT(plan.ram.total(), kGiB);
  EXPECT_EQ(plan.disk_bytes, 0);
}

TEST_F(Planner, EachEnginesOptionKeepsItsOwnMeaning) {
  Job job = on_gpu(1 << 20, 80 * kGiB, 60 * kGiB);
  // Block tables may take a two-thousandth, and what they leave of that stays unused.
  const auto about = [](double bytes) {
    return testing::AllOf(testing::Gt(bytes - bytes / 2000 - kMiB), testing::Le(bytes));
  };
  EXPECT_THAT(make_plan(job).ranks[0].gpu.total(), about(0.9 * 60 * kGiB));

  job.options.gpu = {.total_share = 0.5};
  EXPECT_THAT(make_plan(job).ranks[0].gpu.total(), about(40 * kGiB));

  job.options.gpu = {.cache_share = 0.5};
  const Shares shared = make_plan(job).ranks[0].gpu;
  EXPECT_THAT(shared.cache(), about(0.5 * static_cast<double>(60 * kGiB - shared.overhead - shared.weights)));

  // This share leaves the workspace no room, unless the cache makes way.
  job.options.gpu = {.cache_share = 0.999};
  EXPECT_THAT(make_plan(job).ranks[0].gpu.total(), about(60 * kGiB));
}

TEST_F(Planner, ShrinksTheCacheBeforeItRefuses) {
  const Plan plan = make_plan(on_gpu(1 << 20, 16 * kGiB, 15 * kGiB));
  EXPECT_TRUE(plan.fits());
  EXPECT_LT(plan.ranks[0].tiers.device.blocks, plan.ranks[0].working_blocks);
  EXPECT_THAT(refusal_of(on_gpu(1 << 20, 12 * kGiB, 12 * kGiB)), HasSubstr("short.\nUse --weights int8."));
}

TEST_F(Planner, TheSplitFollowsFreeMemoryInCoarseSteps) {
  const auto split_for = [&](std::int64_t first_mib, std::int64_t second_mib) {
    Job job = on_gpu(4096, 24 * kGiB, first_mib * kMiB);
    job.machine.cards.push_back({"", 24 * kGiB, second_mib * kMiB});
    const Plan plan = make_plan(job);
    EXPECT_TRUE(plan.fits());
    return plan.ranks[0].shard.split.parts;
  };
  EXPECT_THAT(split_for(24000, 23000), testing::ElementsAre(1, 1));
  EXPECT_THAT(split_for(24000, 12500), testing::ElementsAre(2, 1));
  EXPECT_THAT(split_for(23500, 13000), testing::ElementsAre(2, 1));
  // An eighth would be too much for the second.
  const std::vector<std::int64_t> fine = split_for(15000, 2600);
  EXPECT_GT(fine[0], 8 * fine[1]);
}

TEST_F(Planner, APlanKeepsItsCapsAndARefusalNamesOptionsThatFit) {
  int fitting = 0;
  int remedied = 0;
  for (int trial = 0; trial < 600; ++trial) {
    const std::int64_t kv_heads = up_to(8);
    const models::DecoderConfig config =
        shape(up_to(40), {kv_heads * up_to(7), kv_heads, 16 * up_to(8)}, up_to(20000), 2048 << up_to(6));
    const std::int64_t tokens = 64 + up_to(one_in(2) ? 20'000 : 2'000'000);
    const std::int64_t card_bytes = kGiB + up_to(24 * kGiB);
    Job job = one_in(3) ? on_cpu(tokens) : on_gpu(tokens, card_bytes, card_bytes - up_to(card_bytes / 2));
    job.config = &config;
    job.machine.free_disk_bytes = up_to(300 * kGiB);
    EngineOptions& options = job.options;
    options.gpu = random_gpu_options(card_bytes, tokens);
    if (one_in(3)) options.ranks = static_cast<int>(1 + up_to(5));
    while (job.on_gpu() && job.ranks() < options.ranks.value_or(1))
      job.machine.cards.push_back({"", card_bytes, card_bytes - up_to(card_bytes / 2)});
    options.kept_tokens = one_in(2) ? tokens : 0;
    if (one_in(2)) options.ram_bytes = up_to(4 * kGiB);
    if (one_in(2)) options.disk_bytes = up_to(20 * kGiB);

    if (const Plan plan = make_plan(job); plan.fits()) {
      ++fitting;
      EXPECT_LE(plan.ram.total(), options.ram_bytes.value_or(64 * kGiB));
      EXPECT_LE(plan.disk_bytes,
                std::min(options.disk_bytes.value_or(1024 * kGiB), job.machine.free_disk_bytes));
      for (const RankPlan& rank : plan.ranks) {
        EXPECT_LE(rank.gpu.total(), options.gpu.memory_bytes.value_or(card_bytes));
        EXPECT_LE(rank.gpu.total(), options.gpu.total_share.value_or(1) * static_cast<double>(card_bytes));
      }
      continue;
    }
    const std::string refusal = refusal_of(job);
    EXPECT_THAT(remedies_in(refusal), testing::Not(testing::IsEmpty())) << refusal;
    for (const std::string& remedy : remedies_in(refusal)) {
      Job again = job;
      again.options = follow(remedy, options);
      if (remedy.ends_with("on a store with that much free"))
        again.machine.free_disk_bytes = *again.options.disk_bytes;
      if (again.options.device == DeviceKind::kCpu) {
        again.device = cpu_.get();
        again.machine.cards.clear();
      }
      EXPECT_TRUE(make_plan(again).fits()) << refusal;
      ++remedied;
    }
  }
  EXPECT_GT(fitting, 100);
  EXPECT_GT(remedied, 200);
}

// The emulated card has no context and loads no code, so its peak is held against the rest of the plan alone.
TEST_F(Planner, TheEmulatedPeakIsWithinThePlan) {
  constexpr std::int64_t kBlasWorkspace = 32 * kMiB;
  constexpr std::int64_t kCounters = 2 * kMiB;
  int refused = 0;
  int evicting = 0;
  for (std::uint32_t trial = 0; trial < 24; ++trial) {
    // Some have wide layers or long plans, so that each term of a plan is far above the rounding of 2 MiB.
    const bool wide = trial % 8 == 1;
    const std::int64_t kv_heads = up_to(3);
    const test::TinyModel model(test::TinyShape{.layers = wide ? 1 : up_to(2),
                                                .heads = {kv_heads * up_to(3), kv_heads, 16 * up_to(3)},
                                                .width = 8 + up_to(90),
                                                .mlp_width = wide ? 9000 + up_to(3000) : up_to(200)});
    const std::vector<Token> tokens = test::random_tokens(wide ? 20 : 300 + up_to(800));
    const std::int64_t planned = std::ssize(tokens) + (trial % 2 == 0 ? 300 : 300 + up_to(1 << 20));
    const std::int64_t card_bytes = 1000 * kMiB + up_to(400 * kMiB);
    EngineOptions options = model.options();
    options.device = DeviceKind::kCuda;
    options.weights = static_cast<WeightFormat>(up_to(6) - 1);
    options.attention.budget = 32 * up_to(6);
    options.gpu = random_gpu_options(card_bytes, 512);
    options.kept_tokens = one_in(2) ? std::ssize(tokens) : 0;
    if (one_in(2)) options.cache_bytes = 0;

    const auto run = [&] {
      test::use_emulated_gpu({.memory_bytes = card_bytes, .seed = trial});
      Engine engine(*model, options, planned);
      emulator::forget_peaks();  // Those of the kernels' check, which comes before any weights.
      Context document(engine);
      document.keep(tokens, {});
      Context question(document);
      const Context repair(engine);
      const std::int64_t before_questions = emulator::counts().peak_device_bytes;
      question.search(std::span(tokens).first(6), std::vector<float>(6, 1));
      if (wide) question.extend(test::random_tokens(230));
      question.extend(std::span(tokens).first(3));
      question.extend(std::span(tokens).first(1));
      const Plan& plan = engine.impl().plan;
      if (options.device == DeviceKind::kCpu) return;
      evicting += plan.ranks[0].tiers.device.hold_all ? 0 : 1;
      const std::int64_t unused = plan.ranks[0].gpu.total() - plan.ranks[0].gpu.overhead + kBlasWorkspace +
                                  kCounters - emulator::counts().peak_device_bytes;
      EXPECT_GE(unused, 0) << trial;
      EXPECT_LE(unused, 6 * kMiB) << trial;  // What the pools and the tables were not rounded up by.
      EXPECT_EQ(emulator::counts().peak_device_bytes, before_questions) << trial;
    };
    try {
      run();
    } catch (const memory::CapacityError& refusal) {
      ++refused;
      options = follow(remedies_in(refusal.what()).at(0), options);
      run();
    }
  }
  EXPECT_GT(refused, 5);
  EXPECT_GT(evicting, 3);
}

TEST_F(Planner, TakesAsManyEmulatedGpusAsTheModelNeeds) {
  // Its weights take no room to speak of, so it is the scores of a vast context that no one card has room
  // for.
  const test::TinyModel model(test::TinyShape{.layers = 1, .heads = {96, 12, 16}});
  EngineOptions options = model.options();
  options.device = DeviceKind::kAuto;
  test::use_emulated_gpu({.memory_bytes = 2560 * kMiB, .device_count = 4});
  EXPECT_EQ(Engine(*model, options, 4096).device_reason(), "it is the first GPU with room");
  options.ram_bytes = 8 * kGiB;
  options.cache_bytes = 0;
  options.kv = KvFormat::kInt4;
  EXPECT_EQ(Engine(*model, options, 7 << 20).device_reason(), "the model needs 2 GPUs");
}

}  // namespace
}  // namespace longreach
